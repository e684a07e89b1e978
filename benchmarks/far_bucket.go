// An S3 server in memory that answers as late as a bucket in another data centre, and leaves the CPU to its client.
// It has one bucket under every name, takes any keys, and prints its loopback address.
package main

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"html"
	"io"
	"log"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

const (
	delay          = 30 * time.Millisecond // A page of a listing takes three times as long.
	bytesPerSecond = 80e6                  // Of one connection.
	slice          = 1 << 20
)

type object struct {
	data     []byte
	etag     string
	modified time.Time
}

var (
	lock    sync.Mutex
	objects = map[string]object{}
	sorted  []string // Nil after a change.
)

func change(apply func()) {
	lock.Lock()
	defer lock.Unlock()
	apply()
	sorted = nil
}

func list(w http.ResponseWriter, r *http.Request) {
	time.Sleep(2 * delay)
	query := r.URL.Query()
	prefix, room := query.Get("prefix"), 1000
	if asked, err := strconv.Atoi(query.Get("max-keys")); err == nil {
		room = min(room, asked)
	}
	var page bytes.Buffer
	lock.Lock()
	if sorted == nil {
		for key := range objects {
			sorted = append(sorted, key)
		}
		slices.Sort(sorted)
	}
	at, _ := slices.BinarySearch(sorted, max(prefix, query.Get("start-after")+"\x00", query.Get("continuation-token")))
	hasMore := func() bool { return at < len(sorted) && strings.HasPrefix(sorted[at], prefix) }
	for ; room > 0 && hasMore(); room-- {
		key := sorted[at]
		if end := strings.Index(key[len(prefix):], "/"); end >= 0 && query.Get("delimiter") != "" {
			folder := key[:len(prefix)+end+1]
			page.WriteString("<CommonPrefixes><Prefix>" + html.EscapeString(folder) + "</Prefix></CommonPrefixes>")
			at, _ = slices.BinarySearch(sorted, folder+"\xff")
			continue
		}
		found := objects[key]
		fmt.Fprintf(&page, "<Contents><Key>%s</Key><LastModified>%s</LastModified><ETag>%s</ETag><Size>%d</Size>"+
			"<StorageClass>STANDARD</StorageClass></Contents>",
			html.EscapeString(key), found.modified.Format(time.RFC3339), found.etag, len(found.data))
		at++
	}
	if hasMore() {
		page.WriteString("<NextContinuationToken>" + html.EscapeString(sorted[at]) + "</NextContinuationToken>")
	}
	fmt.Fprintf(&page, "<IsTruncated>%t</IsTruncated></ListBucketResult>", hasMore())
	lock.Unlock()
	io.WriteString(w, "<ListBucketResult>")
	page.WriteTo(w)
}

func put(w http.ResponseWriter, r *http.Request, key string) {
	data := make([]byte, r.ContentLength)
	if _, err := io.ReadFull(r.Body, data); err != nil {
		w.WriteHeader(http.StatusBadRequest)
		return
	}
	time.Sleep(duration(len(data)))
	etag := fmt.Sprintf(`"%032x-1"`, time.Now().UnixNano()) // That of a multipart upload is no MD5.
	if md5, _ := base64.StdEncoding.DecodeString(r.Header.Get("Content-MD5")); len(md5) > 0 {
		etag = fmt.Sprintf(`"%x"`, md5)
	}
	change(func() { objects[key] = object{data, etag, time.Now().UTC()} })
	w.Header().Set("ETag", etag)
}

func get(w http.ResponseWriter, r *http.Request, key string) {
	lock.Lock()
	found, isThere := objects[key]
	lock.Unlock()
	if !isThere {
		w.WriteHeader(http.StatusNotFound)
		io.WriteString(w, "<Error><Code>NoSuchKey</Code></Error>")
		return
	}
	w.Header().Set("ETag", found.etag)
	w.Header().Set("Content-Type", "application/octet-stream")
	if r.Header.Get("Range") != "" || r.Method == http.MethodHead {
		http.ServeContent(w, r, "", found.modified, bytes.NewReader(found.data))
		return
	}
	w.Header().Set("Last-Modified", found.modified.Format(http.TimeFormat))
	w.Header().Set("Content-Length", strconv.Itoa(len(found.data)))
	for start, sent := time.Now(), 0; sent < len(found.data); sent += slice {
		time.Sleep(time.Until(start.Add(duration(sent))))
		w.Write(found.data[sent:min(sent+slice, len(found.data))])
	}
}

func duration(size int) time.Duration {
	return time.Duration(float64(size) / bytesPerSecond * float64(time.Second))
}

func serve(w http.ResponseWriter, r *http.Request) {
	time.Sleep(delay)
	_, key, _ := strings.Cut(r.URL.Path[1:], "/")
	switch {
	case r.Method == http.MethodPost: // Multipart uploads.
		w.WriteHeader(http.StatusNotImplemented)
	case r.Method == http.MethodDelete: // It takes all below the key too, which resets a case at once.
		change(func() {
			delete(objects, key)
			for other := range objects {
				if strings.HasPrefix(other, key+"/") {
					delete(objects, other)
				}
			}
		})
		w.WriteHeader(http.StatusNoContent)
	case key == "" && r.Method == http.MethodGet:
		list(w, r)
	case key == "":
	case r.Method == http.MethodPut:
		put(w, r, key)
	default:
		get(w, r, key)
	}
}

func main() {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("http://%s\n", listener.Addr())
	log.Fatal(http.Serve(listener, http.HandlerFunc(serve)))
}
