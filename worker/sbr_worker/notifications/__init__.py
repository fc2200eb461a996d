"""Wake-up and job-finished notifications between processes."""
