"""The HTTP API: middleware, and thin routes that call `sbr_service.use_cases`."""
