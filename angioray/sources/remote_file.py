"""A file that is read by its file system's ranged requests, and so shares their retries."""

from fsspec.spec import AbstractBufferedFile


class RemoteFile(AbstractBufferedFile):
    def read(self, length: int | None = -1) -> bytes:
        left = self.size - self.loc
        length = left if length is None or length < 0 else min(length, left)
        if length <= self.blocksize:
            return bytes(super().read(length)) if length > 0 else b""
        # One request, where the cache would make one for each block.
        data: bytes = self.fs.cat_file(self.path, start=self.loc, end=self.loc + length)
        self.loc += len(data)
        return data
