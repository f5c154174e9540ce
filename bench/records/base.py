"""What all records share."""

from typing import Any, Self

from pydantic import BaseModel, ConfigDict


class Record(BaseModel):
    """Immutable, and plain JSON on disk. Sizes are bytes and times are seconds."""

    model_config = ConfigDict(frozen=True, protected_namespaces=(), defer_build=True)

    def but(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)
