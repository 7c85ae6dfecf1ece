"""Reading a report as its reader would."""

import html
import re


class Page:
    def __init__(self, path):
        self.folder, self.source = path.parent, path.read_text("utf-8")
        self.figures = {
            name: " ".join([html.unescape(re.search(r'alt="([^"]*)"', body)[1]), _text(body)])
            for name, body in re.findall(r'<figure id="([^"]*)"[^>]*>(.*?)</figure>', self.source, re.DOTALL)
        }
        self.text = _text(self.source)

    def rows(self, identifier):
        """The cells of the first table after the element with this id."""
        table = self.source.split(f'id="{identifier}"')[1].split("</table>")[0]
        rows = re.findall(r"<tr>(.*?)</tr>", table)
        return [[html.unescape(cell) for cell in re.findall(r"<t[dh][^>]*>(.*?)</t[dh]>", row)] for row in rows]


def _text(source):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", source)).split())
