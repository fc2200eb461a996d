"""The settings of the store and the workers, each read from an `SBR_` environment variable."""

from typing import Annotated, Any, Self

from platformdirs import user_data_path
from pydantic import Field, SecretStr, ValidationError, ValidationInfo, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from sbr_core.errors import SbrError
from sbr_core.limits import Limits
from sbr_core.schema.fields import Count
from sbr_worker.broker_url import BrokerAddress

Seconds = Annotated[float, Field(gt=0, le=86_400)]


def _get_default_database_url() -> SecretStr:
    return SecretStr(f"sqlite:///{user_data_path('sbr') / 'sbr.db'}")


class Settings(BaseSettings, Limits):
    """Job system settings and the core's limits. URLs are secrets because they hold passwords."""

    model_config = SettingsConfigDict(
        env_prefix="SBR_", env_ignore_empty=True, hide_input_in_errors=True, frozen=True
    )

    database_url: SecretStr = Field(default_factory=_get_default_database_url)
    broker_url: SecretStr | None = None
    """Redis, for Celery workers. Without it, `sbr serve` runs embedded workers."""
    lease_seconds: Seconds = 15
    """How long a shard's lease lasts without a heartbeat."""
    slice_seconds: Seconds = 1
    """How long a shard runs before it yields to a waiting job."""
    max_crashes: Count = 5
    """Consecutive worker crashes, with no progress saved, after which a job fails."""
    warm_up: bool = True
    """Whether kernels are compiled and loaded before a job needs them."""

    max_queue_depth: Count = 100_000
    """The limit on jobs that are queued or running."""

    @classmethod
    def from_environment(cls) -> Self:
        """Read the environment. An invalid value raises an `SbrError` that names its variable."""
        try:
            return cls()
        except ValidationError as error:
            causes = (
                f"SBR_{str(cause['loc'][0]).upper()}: {cause['msg']}" for cause in error.errors()
            )
            raise SbrError("; ".join(causes)) from None

    @property
    def limits(self) -> Limits:
        return Limits(**{name: getattr(self, name) for name in Limits.model_fields})

    @field_validator("*", mode="before")
    @classmethod
    def _parse_count(cls, value: Any, info: ValidationInfo) -> Any:
        is_count = cls.model_fields[str(info.field_name)].annotation is int
        return float(value) if is_count and isinstance(value, str) else value

    @field_validator("broker_url")
    @classmethod
    def _require_redis(cls, url: SecretStr | None) -> SecretStr | None:
        if url:
            BrokerAddress.parse(url.get_secret_value())
        return url
