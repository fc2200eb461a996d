FROM python:3.15-slim AS build
RUN pip install --no-cache-dir uv
WORKDIR /source
ENV UV_PROJECT_ENVIRONMENT=/opt/sbr UV_COMPILE_BYTECODE=1 UV_PYTHON_DOWNLOADS=never
# The dependencies first, so that a change to the code does not install them again.
COPY pyproject.toml uv.lock ./
RUN uv sync --frozen --no-dev --no-install-project
COPY README.md ./
COPY sbr_core sbr_core
COPY worker worker
COPY service service
RUN uv sync --frozen --no-dev --no-editable

FROM python:3.15-slim
# Volumes take their owner from these folders.
RUN useradd --create-home --uid 1000 sbr \
    && runuser -u sbr -- mkdir -p /home/sbr/.cache /home/sbr/.local/share/sbr
COPY --from=build /opt/sbr /opt/sbr
ENV PATH=/opt/sbr/bin:$PATH
USER sbr
WORKDIR /home/sbr
EXPOSE 8000
CMD ["sbr", "serve", "--host", "0.0.0.0"]
