# Laid over compose.yaml, runs replicas behind HAProxy at https://HOST:8443.
services:
  lipwise:
    ports: !reset []
    environment:
      LIPWISE_SERVER__TOKEN: ${LIPWISE_SERVER__TOKEN:?set one token for all replicas}
      LIPWISE_SERVER__WORKERS: ${WORKERS:-2}
    deploy:
      replicas: ${REPLICAS:-2}
    networks: [inside]

  proxy:
    image: haproxy:3.2
    ports: ["8443:8443"]
    volumes:
      - ./haproxy.cfg:/usr/local/etc/haproxy/haproxy.cfg:ro
    secrets: [server.pem]
    networks: [default, inside]
    depends_on: [lipwise]
    read_only: true
    cap_drop: [ALL]
    security_opt: [no-new-privileges:true]
    restart: unless-stopped

networks:
  # The replicas have no route out.
  inside:
    internal: true

secrets:
  # The certificate chain, then its key.
  server.pem:
    file: ${CERTIFICATE:-./server.pem}
