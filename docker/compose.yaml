# One server, at http://localhost:8000.
name: lipwise

services:
  lipwise:
    build: ..
    image: lipwise
    ports: ["127.0.0.1:8000:8000"]
    environment:
      # Taken from your shell. If it is not set, the server makes one and prints it.
      LIPWISE_SERVER__TOKEN:
    volumes: [profiles:/profiles]
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: [no-new-privileges:true]
    init: true
    stop_grace_period: 15s
    restart: unless-stopped

volumes:
  profiles:
