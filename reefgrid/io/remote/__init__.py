"""Reading over HTTP and S3, with retries and a cache on disk."""
