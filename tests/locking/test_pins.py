from hypothesis import given
from hypothesis import strategies as st

from envcheck.locking.pins import Pin, pins_text, read_pins, wheel_pin

names = st.sampled_from(["torch", "flash-attn", "a1"])
versions = st.sampled_from(["1", "2.8.0+cu126", "1!2.0.post1", "0.1rc1"])
hashes = st.lists(st.binary(min_size=4, max_size=4).map(lambda data: f"sha256:{data.hex()}")).map(tuple)
urls = versions.map(lambda version: f"https://example.org/a-{version.replace('+', '%2B')}-py3-none-any.whl")
pins = st.builds(Pin, names, versions, hashes) | st.builds(wheel_pin, names, urls, hashes)


@given(st.lists(pins, unique_by=lambda pin: pin.name))
def test_pins_read_back_as_written_and_options_are_dropped(written):
    text = "# six==1\n--index-url https://me:hunter2@example.org\n" + pins_text(written)
    assert read_pins(text) == {pin.name: pin for pin in written}
