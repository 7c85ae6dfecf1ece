"""Reading a report's source, without a browser."""

import html
import json
import re

from rmtsweep.report.build import write_report
from tests.support import sweep


class Page:
    """`figures` has the caption of each, and `explorer` the data of the explorer."""

    def __init__(self, path):
        self.folder, source = path.parent, path.read_text("utf-8")
        data = re.search(r'<script id="explorer-data"[^>]*>(.*?)</script>', source)
        self.explorer, self.source = data and json.loads(data[1]), source.partition("<script")[0]
        self.figures = {
            name: " ".join([html.unescape(re.search(r'alt="([^"]*)"', body)[1]), _text(body)])
            for name, body in re.findall(r'<details id="figure-([^"]*)">(.*?)</details>', self.source, re.DOTALL)
        }
        self.text = _text(self.source)

    def rows(self, identifier):
        """The entries of the first table after the element with this id, with each label of a row apart."""
        table = self.source.split(f'id="{identifier}"')[1].split("</table>")[0]
        rows = re.findall(r"<tr>(.*?)</tr>", table)
        return [[html.unescape(text).strip() for text in re.findall(r">(\s*[^<\s][^<]*)", row)] for row in rows]


def _text(source):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", source)).split())


def reported(folder, *arguments, **settings):
    """The dataset and the page of a sweep."""
    dataset = sweep(folder / "a.zarr", *arguments, **settings)
    return dataset, Page(write_report(str(folder / "a.zarr")))
