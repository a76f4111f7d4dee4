"""What every package uses: messages, threads, settings, caches and files."""
