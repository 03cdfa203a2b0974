# One sandbox for each dispatch, whose payload is the script that it runs. See docs/fleet.md.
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

variable "options" {
  description = "More options of cordon run"
  type        = list(string)
  default     = ["--timeout", "1h"]
}

variable "cpu" {
  description = "MHz"
  default     = 1000
}

variable "memory" {
  description = "MiB: the sandbox's, the 512 that must be free for one to start, and room for the scanner"
  default     = 2048
}

job "cordon-task" {
  type = "batch"

  parameterized {
    payload       = "required"
    meta_optional = ["workspace", "task"]
  }

  constraint {
    attribute = "${meta.cordon_node}"
    operator  = "is_set"
  }

  group "task" {
    # A task may have pushed, or used up an approval. run-task refuses a second start too, since Nomad still replaces
    # an allocation whose node it has lost.
    restart {
      attempts = 0
      mode     = "fail"
    }

    reschedule {
      attempts  = 0
      unlimited = false
    }

    task "run" {
      driver       = "raw_exec"
      user         = var.user
      kill_signal  = "SIGTERM"
      kill_timeout = "10m"

      dispatch_payload {
        file = "script"
      }

      config {
        command = "${var.scripts}/run-task"
        args    = var.options
      }

      env {
        CORDON_HOME  = var.state
        CORDON_FLEET = var.shared
        CORDON_NODE  = "${meta.cordon_node}"
      }

      resources {
        cpu    = var.cpu
        memory = var.memory
      }
    }
  }
}
