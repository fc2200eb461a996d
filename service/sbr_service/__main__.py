from sbr_service.cli import main

# Spawned workers import this module again, and must not run the command.
if __name__ == "__main__":
    main()
