import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from rmtsweep.core.streams import stream, streams
from rmtsweep.data.draws import Draws
from rmtsweep.models.random_features import Weights, _FirstLayer
from tests.data.direct import population

CALLS = st.tuples(st.integers(0, 1), st.integers(0, 2), st.sampled_from([3, 5, 515]), st.sampled_from([2, 4]))


@given(calls=st.lists(CALLS, min_size=8, max_size=30), room=st.sampled_from([0, 200, 1500, 10**6]))
def test_weights_are_those_of_their_own_stream_whatever_was_kept_before(calls, room):
    weights, data = Weights(1, room), population(n=4, p=2)
    for seed, repeat, width, fan_in in calls:
        found = weights.times(Draws(data, seed, [repeat, 7]), np.array([np.eye(fan_in)] * 2), width)
        for one, own in zip(found, [repeat, 7], strict=True):
            rng = stream(seed, own, "weights", {"layer": 1, "fan_in": fan_in})
            np.testing.assert_array_equal(one, rng.standard_normal((width, fan_in)))


def test_a_layer_is_drawn_once_while_there_is_room_and_no_more_than_that_is_kept(monkeypatch):
    drawn = []
    monkeypatch.setattr("rmtsweep.data.draws.streams", lambda *key: drawn.extend(key[1]) or streams(*key))
    weights, draws = Weights(0, 35_000), Draws(population(n=4, p=2), 0, range(5))
    for _ in range(2):
        weights.times(draws, np.ones((5, 100, 4)), 100)
    assert drawn == [0, 1, 2, 3, 4, 3, 4]


@given(
    st.lists(st.tuples(st.sampled_from([1, 100, 128, 130, 256, 300]), st.sampled_from([np.abs, np.sin])), max_size=6)
)
def test_features_have_the_same_bits_after_any_other_widths(calls):
    draws = Draws(population(n=9, p=5), 0, [0, 3])
    shared = _FirstLayer(draws)
    for width, function in calls:
        found = shared.features(function, 2.0, width)
        np.testing.assert_array_equal(found, _FirstLayer(draws).features(function, 2.0, width))
        weights = stream(0, 3, "weights", {"layer": 0, "fan_in": 5}).standard_normal((width, 5))
        np.testing.assert_allclose(found[1], function(2 * weights @ draws.x[1].T), atol=1e-13)
