# The board, a team and a worker: `docker compose up`, in this folder.
# With no settings, the queue is in a volume and the model is the embedded one.
#   .env       GITCREW_REPO, MODEL, TEAM, TYPES, GITCREW_TOKEN, GITCREW_WEBHOOK_SECRET
#   keys.env   the model's key, which the board doesn't get
name: gitcrew

x-gitcrew: &gitcrew
  image: gitcrew:local
  pull_policy: never
  environment: &environment
    GITCREW_REPO: ${GITCREW_REPO:-/var/lib/gitcrew/queue.git}
  volumes: [home:/var/lib/gitcrew]
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: [no-new-privileges:true]

x-service: &service
  <<: *gitcrew
  restart: unless-stopped
  depends_on:
    init: {condition: service_completed_successfully}

services:
  # Builds the image, and adds a queue and its roles unless they are there.
  init:
    <<: *gitcrew
    pull_policy: build
    build: {context: ../.., dockerfile: examples/deploy/Dockerfile}
    command: [init, "--team=${TEAM:-studio}"]

  board:
    <<: *service
    command: [serve, --bind=0.0.0.0, --port=7700]
    environment:
      <<: *environment
      # With no token, the board makes one up and prints it.
      GITCREW_TOKEN:
      GITCREW_WEBHOOK_SECRET:
    ports: ["127.0.0.1:7700:7700"]

  # Tasks that are for no role.
  worker: &worker
    <<: *service
    command: [work, "--can=${TYPES:-chat,general}", "--model=${MODEL:-embedded}", --grace=90s]
    env_file: [{path: keys.env, required: false}]
    # The grace period, and 20 seconds for the last push.
    stop_grace_period: 120s

  # Every role, including the assistant that answers the board's chat.
  team:
    <<: *worker
    command: [work, --team, "--model=${MODEL:-embedded}", --grace=90s]

volumes:
  home:
