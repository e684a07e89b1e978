"""What would be sent to AWS itself. Both clients are cut off below their settings, so nothing leaves the process."""

import io
import pickle
import uuid
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest
from botocore.awsrequest import AWSResponse
from urllib3 import HTTPResponse

from blobkit.adapters.backends.s3 import S3Backend
from blobkit.adapters.backends.s3.writing import PART


@pytest.fixture(autouse=True)
def aws(monkeypatch):
    """Has boto3's `requests`, and the settings of obstore's `stores`. The bucket is in `region`."""
    stub = SimpleNamespace(requests=[], stores=[], region="us-east-1")

    def send(_, request):
        stub.requests.append(request)
        is_right = f"/{stub.region}/s3/" in request.headers["Authorization"].decode()
        headers = {"x-amz-bucket-region": stub.region, "etag": "tag", "x-amz-checksum-crc32": "AAAAAA=="}
        body = b"<Result><UploadId>1</UploadId></Result>" if request.method == "POST" else b""
        raw = HTTPResponse(io.BytesIO(body), preload_content=False)
        return AWSResponse(request.url, 200 if is_right else 400, headers, raw)

    monkeypatch.setattr("botocore.httpsession.URLLib3Session.send", send)
    monkeypatch.setattr(
        "blobkit.adapters.backends.s3.clients.S3Store", lambda _, **settings: stub.stores.append(settings) or object()
    )
    monkeypatch.setenv("AWS_EXECUTION_ENV", uuid.uuid4().hex)  # Clients of its own, which end with the stubs.
    monkeypatch.delenv("AWS_ENDPOINT_URL")
    return stub


def upload(backend, size=1):
    with backend.stage() as staged:
        staged.write(bytes(size))
        staged.commit("key")


@pytest.mark.parametrize("configured", ["af-south-1", "eu-west-1"])
@pytest.mark.parametrize(
    ("bucket", "address"),
    [
        ("photos", "https://photos.s3.af-south-1.amazonaws.com"),
        ("my.photos", "https://s3.af-south-1.amazonaws.com/my.photos"),
    ],
)
def test_obstore_gets_the_address_of_the_bucket_s_own_region(aws, monkeypatch, configured, bucket, address):
    aws.region = "af-south-1"
    monkeypatch.setenv("AWS_DEFAULT_REGION", configured)
    with pytest.raises(OSError, match="bulk request"):
        S3Backend.from_url(f"s3://{bucket}").skim("key")
    assert [(store["endpoint"], store["region"]) for store in aws.stores] == [(address, "af-south-1")]


def test_aws_region_comes_before_aws_default_region(aws, monkeypatch):
    aws.region = "us-gov-west-1"
    monkeypatch.setenv("AWS_REGION", aws.region)
    upload(S3Backend.from_url("s3://photos"))
    assert [request.url for request in aws.requests] == ["https://photos.s3.us-gov-west-1.amazonaws.com/key"]


@pytest.mark.parametrize(
    ("endpoint", "is_aws"),
    [
        (None, True),
        ("https://s3.amazonaws.com", True),
        ("https://s3.us-east-1.amazonaws.com", True),
        ("https://s3-fips.dualstack.us-east-1.amazonaws.com:443", True),
        ("https://s3.cn-north-1.amazonaws.com.cn", True),
        ("https://bucket.vpce-1a2b.s3.us-east-1.vpce.amazonaws.com", True),
        ("https://s3-minio-123.us-east-1.elb.amazonaws.com", False),
        ("https://ec2-192-0-2-1.compute-1.amazonaws.com", False),
        ("https://s3.amazonaws.com.example", False),
    ],
)
def test_uploads_to_aws_carry_a_checksum_however_it_is_named(aws, endpoint, is_aws):
    upload(S3Backend.from_url("s3://photos", endpoint))
    assert ("x-amz-sdk-checksum-algorithm" in aws.requests[0].headers) == is_aws


def test_an_upload_in_parts_declares_its_checksums_and_repeats_them(aws):
    upload(S3Backend.from_url("s3://photos"), PART + 1)
    start, *parts, end = aws.requests
    assert start.headers["x-amz-checksum-algorithm"] == b"CRC32"
    assert [part.headers["x-amz-sdk-checksum-algorithm"] for part in parts] == [b"CRC32"] * 2
    assert end.body.count(b"<ChecksumCRC32>AAAAAA==</ChecksumCRC32>") == 2


def test_workers_are_sent_an_aws_endpoint_that_the_configuration_names(aws, monkeypatch):
    host = "bucket.vpce-1a2b.s3.us-east-1.vpce.amazonaws.com"
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"https://{host}")
    task = pickle.dumps(S3Backend.from_url("s3://photos"))
    monkeypatch.delenv("AWS_ENDPOINT_URL")
    upload(pickle.loads(task))
    assert urlsplit(aws.requests[0].url).hostname == host
