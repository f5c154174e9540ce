"""What all records share."""

from pydantic import BaseModel, ConfigDict


class Record(BaseModel):
    """Immutable, and plain JSON on disk. Sizes are bytes and times are seconds."""

    model_config = ConfigDict(frozen=True, protected_namespaces=(), defer_build=True)
