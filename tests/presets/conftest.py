import pytest

from presets import load_presets


@pytest.fixture
def load(tmp_path):
    """Loads a presets file with this text, or these bytes."""

    def load_text(text):
        path = tmp_path / "mine.yaml"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_presets(str(path))

    return load_text
