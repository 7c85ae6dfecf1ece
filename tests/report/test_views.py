import numpy as np
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

from rmtsweep.report.views import choose, held


@given(st.lists(st.integers(1, 7), min_size=1, max_size=6), st.integers(1, 12), st.floats(0, 1), st.integers(0, 99))
def test_a_view_is_bounded_has_no_empty_panel_and_names_all_it_hides(lengths, panels, share, seed):
    names = list("xabcde"[: len(lengths)])
    values = np.random.default_rng(seed).random(lengths) < share
    values.flat[seed % values.size] = True
    coords = {
        name: list("klmnopq"[:length]) if index % 2 else np.arange(length)
        for index, (name, length) in enumerate(zip(names, lengths, strict=True))
    }
    present = xr.DataArray(values, coords, names)
    view = choose(present, {"x": 5}, panels, {})
    shown = present.isel(view.selection)
    assert set(shown.dims) == {"x", *view.facets}
    assert shown.sizes["x"] <= 5
    assert 1 <= len(list(view.panels())) <= panels
    assert all(shown.isel(positions).any() for positions in view.panels())
    assert view.fixed == [f"{name}={shown[name].item()}" for name in names if name not in shown.dims]
    hidden = [name for name in names if set(held(present, name)) - set(np.atleast_1d(view.selection[name]))]
    assert [text.split()[0] for text in view.left_out] == hidden
