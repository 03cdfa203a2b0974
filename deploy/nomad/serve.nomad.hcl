# `cordon serve` on every node that has the meta key cordon_node, and its routes in Traefik. See docs/fleet.md.
variable "shared" {
  description = "The folder that all nodes have mounted"
  default     = "/srv/cordon"
}

variable "state" {
  description = "Each node's own state folder"
  default     = "/var/lib/cordon"
}

variable "scripts" {
  description = "Where the nodes have this file's folder"
  default     = "/usr/share/cordon/nomad"
}

variable "user" {
  default = "cordon"
}

variable "tls" {
  description = "Each node's certificate, for its IP address, and its key, in one file"
  default     = "/etc/cordon/node.pem"
}

variable "options" {
  description = "More options of cordon serve"
  type        = list(string)
  default     = []
}

variable "grace" {
  description = "The seconds that running sandboxes get when their node is drained, up to 3600"
  default     = 600
}

variable "cpu" {
  description = "MHz, for the server and all its sandboxes"
  default     = 4000
}

variable "memory" {
  description = "MiB, likewise"
  default     = 16384
}

locals {
  node = "${meta.cordon_node}"
  id   = "${local.node}-[0-9a-f]{12}"
  own  = "cordon-node-${local.node}"
}

job "cordon" {
  type = "system"

  constraint {
    attribute = "${meta.cordon_node}"
    operator  = "is_set"
  }

  update {
    max_parallel = 1
    # The next server waits for the last one's drain.
    healthy_deadline  = "2h"
    progress_deadline = "3h"
  }

  group "node" {
    network {
      port "api" {}
    }

    # A node that was cut off starts its new server while the old one still drains.
    restart {
      mode     = "delay"
      delay    = "2s"
      attempts = 5
      interval = "15s"
    }

    # Nomad stops a sidecar last, so running sandboxes keep their routes while "intake" waits for them.
    task "server" {
      driver       = "raw_exec"
      user         = var.user
      kill_signal  = "SIGTERM"
      kill_timeout = "30m"

      lifecycle {
        hook    = "prestart"
        sidecar = true
      }

      config {
        command = "${var.scripts}/serve"
        args = concat(
          ["--listen", "${NOMAD_ADDR_api}", "--tls-cert", var.tls, "--tls-key", var.tls, "--drain", "5"],
          var.options,
        )
      }

      env {
        CORDON_HOME  = var.state
        CORDON_FLEET = var.shared
        CORDON_NODE  = local.node
      }

      resources {
        cpu    = var.cpu
        memory = var.memory
      }

      service {
        provider = "nomad"
        name     = "cordon"
        port     = "api"
        tags = [
          "traefik.enable=true",

          # Whatever names this node.
          "traefik.http.routers.${local.own}.priority=30",
          format("traefik.http.routers.${local.own}.rule=%s", join(" || ", [
            "HeaderRegexp(`E2b-Sandbox-Id`, `^${local.id}$`)",
            "PathRegexp(`^/(v2/|cordon/v1/)?(sandboxes|workspaces|approvals|quarantines)/${local.id}(/|$)`)",
            "QueryRegexp(`sandbox`, `^${local.id}$`)",
            "Header(`Cordon-Node`, `${local.node}`)",
          ])),
          "traefik.http.routers.${local.own}.service=${local.own}",
          "traefik.http.services.${local.own}.loadbalancer.server.scheme=https",

          # All else, and what names a node that is gone: any node can answer that from the shared folder.
          "traefik.http.routers.cordon-any.priority=10",
          "traefik.http.routers.cordon-any.rule=PathPrefix(`/`)",
          "traefik.http.routers.cordon-any.service=cordon-any",
          "traefik.http.routers.cordon-any.middlewares=cordon-reconnect@file",
          "traefik.http.services.cordon-any.loadbalancer.server.scheme=https",
          "traefik.http.services.cordon-any.loadbalancer.healthcheck.path=/health",
          "traefik.http.services.cordon-any.loadbalancer.healthcheck.interval=2s",
        ]
      }
    }

    # The node gets new work for as long as this runs.
    task "intake" {
      driver       = "raw_exec"
      user         = var.user
      kill_signal  = "SIGTERM"
      kill_timeout = "61m"

      config {
        command = "${var.scripts}/intake"
        args    = ["${var.shared}/nodes/${local.node}", var.grace]
      }

      resources {
        cpu    = 20
        memory = 64
      }

      service {
        provider = "nomad"
        name     = "cordon-intake"
        port     = "api"
        tags = [
          "traefik.enable=true",
          "traefik.http.routers.cordon-create.priority=20",
          "traefik.http.routers.cordon-create.rule=Method(`POST`) && PathRegexp(`^(/v2)?/sandboxes$`)",
          "traefik.http.routers.cordon-create.service=cordon-new@file",
          "traefik.http.routers.cordon-create.middlewares=cordon-elsewhere@file,cordon-reconnect@file",
          "traefik.http.routers.cordon-upload.priority=20",
          "traefik.http.routers.cordon-upload.rule=Method(`POST`) && Path(`/cordon/v1/workspaces`)",
          "traefik.http.routers.cordon-upload.service=cordon-new@file",
          "traefik.http.routers.cordon-upload.middlewares=cordon-reconnect@file",
          "traefik.http.services.cordon-intake.loadbalancer.server.scheme=https",
          "traefik.http.services.cordon-intake.loadbalancer.healthcheck.path=/ready",
          "traefik.http.services.cordon-intake.loadbalancer.healthcheck.interval=2s",
        ]
      }
    }
  }
}
