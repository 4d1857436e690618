"""A stand-in for an object store, kept in a local folder: flat names, no folders, no renaming."""

import os
import shutil
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import quote, unquote

import fsspec


class Bucket(fsspec.AbstractFileSystem):
    """Serves bucket:// from the folder that $BUCKET names. fsspec itself derives `find` from `ls`."""

    protocol = "bucket"
    cachable = False

    def _file(self, name):
        return Path(os.environ["BUCKET"], quote(self._strip_protocol(name), safe=""))

    def ls(self, path, detail=True, **_):
        path, found = self._strip_protocol(path), {}
        for file in Path(os.environ["BUCKET"]).glob("[!.]*"):
            name = unquote(file.name)
            if name == path or name.startswith(f"{path}/"):
                child = "/".join(name.split("/")[: path.count("/") + 2])
                found[child] = {"name": child, "type": "file" if child == name else "directory", "size": 0}
        if not found:
            raise FileNotFoundError(path)
        return list(found.values()) if detail else list(found)

    def put_file(self, lpath, rpath, **_):
        target = self._file(rpath)
        shutil.copyfile(lpath, target.with_name(f".{os.getpid()}{target.name}")).replace(target)

    def get_file(self, rpath, lpath, **_):
        shutil.copyfile(self._file(rpath), lpath)

    def rm_file(self, path):
        self._file(path).unlink()

    def modified(self, path):
        return datetime.fromtimestamp(self._file(path).stat().st_mtime, UTC)


fsspec.register_implementation("bucket", Bucket, clobber=True)
