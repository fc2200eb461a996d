"""The client's exceptions. Each is an `SbrError`."""

from sbr_core.errors import InvalidInput, MethodFailed, Problem, SbrError
from sbr_service.schemas import Cause, Job, ProblemDocument


class Unreachable(SbrError, ConnectionError):
    """The server sent no response, even after retries."""


class ServiceError(SbrError):
    """An error response. `problem` is its RFC 9457 document, and `status` its status code."""

    def __init__(self, problem: ProblemDocument) -> None:
        self.args = (problem,)
        self.problem = problem
        self.status = problem.status

    def __str__(self) -> str:
        return f"{self.status} {self.problem.title}: {self.problem.detail}"


class RequestValidationError(ServiceError, InvalidInput):
    """A 422 response. It is an `InvalidInput`, like the library's validation errors."""

    def __init__(self, problem: ProblemDocument) -> None:
        super().__init__(problem)
        self.problems = [
            Problem(cause.pointer, cause.detail) for cause in problem.errors or []
        ] or [Problem("", problem.detail)]

    def __str__(self) -> str:
        return InvalidInput.__str__(self)

    def with_pointer_prefix(self, prefix: str) -> RequestValidationError:
        """Return a copy in which `prefix` precedes the JSON pointer of each cause."""
        causes = [
            Cause(pointer=prefix + pointer, detail=detail) for pointer, detail in self.problems
        ]
        return RequestValidationError(self.problem.model_copy(update={"errors": causes}))


class JobFailed(MethodFailed):
    """`job` has no result, because it failed or was cancelled."""

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self.job = job

    def __str__(self) -> str:
        reason = f"failed: {self.job.error}" if self.job.status == "failed" else "was cancelled"
        return f"job {self.job.id} {reason}"
