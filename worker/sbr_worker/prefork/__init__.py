"""What sbr adds to a Celery worker: in its main process, and in each pool process."""
