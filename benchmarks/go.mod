module far_bucket

go 1.27
