"""A zip of an archive, whether `export` made it or a tool that packs the whole folder."""

import posixpath

from zarr.storage import ZipStore


class Zipped(ZipStore):
    """Its keys are the files in the one folder that holds all of Zarr's metadata, by their names within it."""

    def _sync_open(self) -> None:
        super()._sync_open()
        files = [member for member in self._zf.infolist() if not member.is_dir()]
        paths = [posixpath.split(member.filename.lstrip("/")) for member in files]
        top = posixpath.commonpath([folder for folder, name in paths if name == "zarr.json"] or [""])
        self._zf.filelist = [member for member in files if member.filename.startswith(f"{top}/" if top else "")]
        # A member is found by its offset, so it can be given another name.
        for member in self._zf.filelist:
            member.filename = member.filename.removeprefix(f"{top}/")
        self._zf.NameToInfo = {member.filename: member for member in self._zf.filelist}
