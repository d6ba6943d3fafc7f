import hashlib

import numpy as np
import pooch
import pytest

from adame.data.sources.fetch import Remote, fetch
from adame.errors import AdameError, InputError
from tests.data.loopback import serve
from tests.data.made_examples import quiet

CONTENT = np.random.default_rng(0).bytes(300_000)
CHECKSUM = f"sha256:{hashlib.sha256(CONTENT).hexdigest()}"


@pytest.fixture
def site():
    with serve({"file.bin": CONTENT}) as site:
        yield site


@pytest.fixture
def target(tmp_path):
    return tmp_path / "downloads" / "file.bin"


def remote(site, checksum=CHECKSUM):
    return Remote(f"{site.url}/file.bin", checksum)


def interrupt(site, target, after=100_000):
    def press_ctrl_c(what, done, total):
        if done >= after:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fetch(remote(site), target, press_ctrl_c)
    assert not target.exists()


def test_a_file_is_fetched_once_with_progress(site, target):
    steps = []
    for _ in range(2):
        fetch(remote(site), target, lambda *step: steps.append(step))
    assert target.read_bytes() == CONTENT
    assert site.starts == [0]
    assert len(steps) > 1 and steps[-1] == ("Downloading file.bin", 300_000, 300_000)


def test_dropped_connections_are_resumed(site, target):
    site.cut_after = 70_000
    fetch(remote(site), target, quiet)
    assert target.read_bytes() == CONTENT
    assert len(site.starts) == 5 and site.starts == sorted(set(site.starts))


@pytest.mark.parametrize("after", [100_000, 300_000])
def test_a_later_run_goes_on_where_one_was_interrupted(site, target, after):
    interrupt(site, target, after)
    fetch(remote(site), target, quiet)
    assert target.read_bytes() == CONTENT
    assert len(site.starts) == 2 and site.starts[1] >= after


@pytest.mark.parametrize("refuses", [False, True])
def test_a_server_without_ranges_sends_it_all_again(site, target, refuses):
    site.honours_ranges, site.refuses_ranges = False, refuses
    interrupt(site, target)
    fetch(remote(site), target, quiet)
    assert target.read_bytes() == CONTENT


def test_a_file_that_changed_meanwhile_is_not_spliced(site, target):
    interrupt(site, target)
    site.files["file.bin"] = CONTENT[::-1]
    fetch(remote(site, checksum=None), target, quiet)
    assert target.read_bytes() == CONTENT[::-1]


def test_a_damaged_copy_is_fetched_again(site, target):
    target.parent.mkdir()
    target.write_bytes(b"damaged")
    fetch(remote(site), target, quiet)
    assert target.read_bytes() == CONTENT


def test_a_wrong_checksum_keeps_nothing(site, target):
    with pytest.raises(AdameError, match="does not have the checksum"):
        fetch(remote(site, "md5:" + "0" * 32), target, quiet)
    assert [path for path in target.parent.iterdir() if path.suffix != ".lock"] == []


def test_too_little_space_stops_before_writing(site, target):
    site.claimed_size = 10**17
    with pytest.raises(AdameError, match=r"GB free.*ADAME_DATA_HOME"):
        fetch(remote(site), target, quiet)
    assert not list(target.parent.glob("*.part"))


def test_a_dead_address_names_the_ways_out_but_not_its_signature(site, target):
    with pytest.raises(AdameError, match=r"HTTP 404.*data\.mirror.*data\.path") as caught:
        fetch(Remote(f"{site.url}/gone?signature=secret"), target, quiet)
    assert "secret" not in str(caught.value)


def test_the_address_is_not_logged(site, target, caplog):
    logger = pooch.get_logger()
    logger.addHandler(caplog.handler)
    logger.setLevel("INFO")
    site.files["file.bin?signature=secret"] = CONTENT
    fetch(Remote(f"{site.url}/file.bin?signature=secret"), target, quiet)
    logger.removeHandler(caplog.handler)
    assert target.read_bytes() == CONTENT and not caplog.text


def test_a_server_that_never_gets_further_is_given_up(site, target):
    site.honours_ranges, site.cut_after = False, 70_000
    with pytest.raises(AdameError, match="the connection failed"):
        fetch(remote(site), target, quiet)


def test_an_address_must_be_http(target):
    with pytest.raises(InputError, match="not an http"):
        fetch(Remote("some/folder/file.bin"), target, quiet)
