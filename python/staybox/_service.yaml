# An image's ENTRYPOINT runs only if the service has a command, and one that is more than a
# placeholder such as `sleep infinity`.
services:
  main:
    command: [sh, -c, exec sleep 2147483647]
