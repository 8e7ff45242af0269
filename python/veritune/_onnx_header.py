"""What an ONNX file says about itself."""

from dataclasses import dataclass, field

from veritune import _core


@dataclass(frozen=True)
class ModelMetadata:
    """What a model says about itself, under ONNX Runtime's names."""

    producer_name: str = ""
    domain: str = ""
    version: int = 0
    description: str = ""
    graph_name: str = ""
    graph_description: str = ""
    custom_metadata_map: dict[str, str] = field(default_factory=dict)


def read_header(model: _core.Model) -> tuple[ModelMetadata, set[str]]:
    """The metadata, and the names of the inputs that an initializer stands in for."""
    *fields, initialized = model.header()
    return ModelMetadata(*fields), set(initialized)
