openapi: 3.1.0
info:
  title: Cordon's own routes
  version: "1"
  description: >-
    What `cordon serve` adds to E2B's protocol, which makes and ends sandboxes, runs commands and moves files.
    What belongs to another token is answered as if it did not exist. A reviewer's token reads about every
    sandbox, and can use neither POST nor DELETE. The Unix socket needs no token. In a fleet, a request
    that names no id is answered by the node that the header Cordon-Node names, or else by any.
servers:
  - url: /cordon/v1
security:
  - key: []
  - bearer: []
paths:
  /openapi.yaml:
    get:
      operationId: getDescription
      summary: This file.
      security: []
      responses:
        "200":
          description: OK
          content: {application/yaml: {}}
        default: {$ref: "#/components/responses/Problem"}
  /key:
    get:
      operationId: getKey
      summary: The public key that new bundles are signed with.
      responses:
        "200":
          description: OK
          content: {application/x-pem-file: {}}
        default: {$ref: "#/components/responses/Problem"}
  /workspaces:
    post:
      operationId: uploadWorkspace
      summary: Upload a workspace, for the metadata cordon.workspace of a create.
      description: >-
        A tar archive, plain or compressed with zstd. At most 1 GiB, packed or unpacked, and 200,000 entries.
        A token can have 8, each for an hour. Hard links, special files and a .git that is not whole are refused.
      requestBody:
        content: {application/x-tar: {}}
      responses:
        "201":
          description: Created
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Workspace"}
        default: {$ref: "#/components/responses/Problem"}
    get:
      operationId: listWorkspaces
      summary: The caller's own workspaces. 403 for a reviewer's token.
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema: {type: array, items: {$ref: "#/components/schemas/Workspace"}}
        default: {$ref: "#/components/responses/Problem"}
  /workspaces/{workspace}:
    parameters:
      - $ref: "#/components/parameters/workspace"
    delete:
      operationId: deleteWorkspace
      summary: Delete a workspace. Sandboxes that were made from it keep their copies.
      responses:
        "204":
          description: Deleted
        default: {$ref: "#/components/responses/Problem"}
  /sandboxes/{sandbox}/diff:
    parameters:
      - $ref: "#/components/parameters/sandbox"
    get:
      operationId: getDiff
      summary: The changes so far, as a patch; once the sandbox has ended, its bundle's patch.
      description: >-
        A running sandbox's patch is not scanned or signed, and it counts as untrusted text from then on,
        unless a reviewer's token read it. A quarantined sandbox gives 410.
      responses:
        "200":
          description: OK
          headers:
            Cordon-Left-Out: {description: How many changes the patch lacks., schema: {type: integer}}
          content: {text/x-diff: {}}
        default: {$ref: "#/components/responses/Problem"}
  /sandboxes/{sandbox}/events:
    parameters:
      - $ref: "#/components/parameters/sandbox"
    get:
      operationId: getEvents
      summary: The events, one a line.
      description: >-
        A stream that ends properly is whole. One that is cut off, as by a restart, can be resumed with skip.
      parameters:
        - {name: follow, in: query, schema: {type: boolean}, description: "Go on until the sandbox ends."}
        - {name: skip, in: query, schema: {type: integer, minimum: 0}, description: "Leave out this many from the start."}
      responses:
        "200":
          description: OK
          content:
            application/x-ndjson:
              schema: {$ref: "#/components/schemas/Event"}
        default: {$ref: "#/components/responses/Problem"}
  /sandboxes/{sandbox}/finish:
    parameters:
      - $ref: "#/components/parameters/sandbox"
    post:
      operationId: finishSandbox
      summary: End the sandbox, unless it has ended, and answer when its bundle is signed.
      description: If the changes cannot be collected, this fails and the sandbox stays. E2B's kill ends it all the same.
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Result"}
        default: {$ref: "#/components/responses/Problem"}
  /sandboxes/{sandbox}/result:
    parameters:
      - $ref: "#/components/parameters/sandbox"
    get:
      operationId: getResult
      summary: The bundle's result.json. 409 until the sandbox has ended.
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Result"}
        default: {$ref: "#/components/responses/Problem"}
  /sandboxes/{sandbox}/bundle:
    parameters:
      - $ref: "#/components/parameters/sandbox"
    get:
      operationId: getBundle
      summary: The bundle, as it was signed. 409 until the sandbox has ended.
      responses:
        "200":
          description: OK
          content: {application/x-tar: {}}
        default: {$ref: "#/components/responses/Problem"}
  /sandboxes/{sandbox}/bundle/{file}:
    parameters:
      - $ref: "#/components/parameters/sandbox"
      - $ref: "#/components/parameters/file"
    get:
      operationId: getBundleFile
      summary: One file from the top of the bundle, such as attestation.json.
      responses:
        "200":
          description: OK
          content: {application/octet-stream: {}}
        default: {$ref: "#/components/responses/Problem"}
  /sandboxes/{sandbox}/taint:
    parameters:
      - $ref: "#/components/parameters/sandbox"
    post:
      operationId: addTaint
      summary: Tell the taint gate of untrusted text that the agent has read, up to 16 MiB.
      parameters:
        - {name: source, in: query, schema: {type: string, maxLength: 1000}, description: "What to call it, such as its URL."}
      requestBody:
        content: {text/plain: {}}
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Intake"}
        default: {$ref: "#/components/responses/Problem"}
    get:
      operationId: explainTaint
      summary: For each thing that was held, the chain from untrusted text to it.
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema: {type: array, items: {$ref: "#/components/schemas/Case"}}
        default: {$ref: "#/components/responses/Problem"}
  /sandboxes/{sandbox}/quarantine:
    parameters:
      - $ref: "#/components/parameters/sandbox"
    post:
      operationId: startQuarantine
      summary: Quarantine the sandbox. It answers when the evidence is saved.
      requestBody:
        content:
          application/json:
            schema: {type: object, properties: {reason: {type: string, maxLength: 1000}}}
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Quarantine"}
        default: {$ref: "#/components/responses/Problem"}
  /sandboxes/{sandbox}/view:
    parameters:
      - $ref: "#/components/parameters/sandbox"
    get:
      operationId: getView
      summary: What the console shows of a sandbox. Its shape follows the console.
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema: {type: object}
        default: {$ref: "#/components/responses/Problem"}
  /overview:
    get:
      operationId: getOverview
      summary: The console's lists. Their shape follows the console.
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema: {type: object}
        default: {$ref: "#/components/responses/Problem"}
  /approvals:
    get:
      operationId: listApprovals
      summary: The requests of the sandboxes that the caller sees, oldest first.
      parameters:
        - {name: sandbox, in: query, schema: {type: string}, description: "Only this sandbox's."}
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema: {type: array, items: {$ref: "#/components/schemas/Approval"}}
        default: {$ref: "#/components/responses/Problem"}
  /approvals/{request}:
    parameters:
      - $ref: "#/components/parameters/request"
    get:
      operationId: getApproval
      summary: One request, and what became of it.
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Approval"}
        default: {$ref: "#/components/responses/Problem"}
  /approvals/{request}/request:
    parameters:
      - $ref: "#/components/parameters/request"
    get:
      operationId: getApprovalBytes
      summary: The very bytes to sign, for `cordon approval grant --request`.
      responses:
        "200":
          description: OK
          content: {application/octet-stream: {}}
        default: {$ref: "#/components/responses/Problem"}
  /approvals/{request}/signature:
    parameters:
      - $ref: "#/components/parameters/request"
    post:
      operationId: deliverSignature
      summary: Deliver an approver's signature, in SSH's or OpenPGP's ASCII armour.
      description: >-
        403 unless it is an enrolled approver's, over this request; 409 if that was denied or used, or has expired.
      requestBody:
        content: {text/plain: {}}
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema: {type: object, required: [approver], properties: {approver: {type: string}}}
        default: {$ref: "#/components/responses/Problem"}
  /quarantines:
    get:
      operationId: listQuarantines
      summary: The quarantines of the sandboxes that the caller sees, oldest first.
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema: {type: array, items: {$ref: "#/components/schemas/Quarantine"}}
        default: {$ref: "#/components/responses/Problem"}
  /quarantines/{sandbox}:
    parameters:
      - $ref: "#/components/parameters/sandbox"
    get:
      operationId: getQuarantine
      summary: A quarantine's report. The evidence stays on the host.
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Quarantine"}
        default: {$ref: "#/components/responses/Problem"}
components:
  securitySchemes:
    key: {type: apiKey, in: header, name: X-API-Key}
    bearer: {type: http, scheme: bearer}
  parameters:
    sandbox: {name: sandbox, in: path, required: true, schema: {$ref: "#/components/schemas/Id"}}
    workspace: {name: workspace, in: path, required: true, schema: {$ref: "#/components/schemas/Id"}}
    request: {name: request, in: path, required: true, schema: {$ref: "#/components/schemas/Id"}}
    file: {name: file, in: path, required: true, schema: {type: string}}
  responses:
    Problem:
      description: A failure.
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Problem"}
  schemas:
    Id:
      description: In a fleet, the name of its node comes first.
      type: string
      pattern: "^([a-z][a-z0-9-]{0,31}-)?[0-9a-f]{12}$"
    Time: {type: string, format: date-time}
    Lines: {type: array, items: {type: string}}
    Problem:
      type: object
      required: [code, error, message]
      properties:
        code: {type: integer, description: The HTTP status.}
        error:
          enum: [internal, invalid, unauthenticated, forbidden, not_found, exists, conflict, too_large, too_slow,
                 quota, no_space, unsupported, gone, busy, lost, held, quarantined]
        message: {type: string}
        hold: {type: object}
    Workspace:
      type: object
      required: [id, size, entries, expires]
      properties:
        id: {$ref: "#/components/schemas/Id"}
        owner: {type: string, description: The id of the token.}
        size: {type: integer, description: "Of its files, in bytes."}
        entries: {type: integer}
        expires: {$ref: "#/components/schemas/Time"}
    Event:
      description: One line of the stream. docs/events.md lists the types.
      type: object
      required: [type, time]
      properties:
        type: {type: string}
        time: {$ref: "#/components/schemas/Time"}
    Result:
      description: docs/commands.md has the other fields.
      type: object
      required: [version, sandbox, outcome, patch, scan, workspace, quarantine, finished]
      properties:
        version: {const: 1}
        sandbox: {$ref: "#/components/schemas/Id"}
        outcome: {enum: [exited, timed_out, failed, interrupted, removed, quarantined, held]}
        error: {type: [string, "null"]}
        patch:
          type: [object, "null"]
          required: [complete]
          properties: {complete: {type: boolean}}
        scan:
          type: [object, "null"]
          required: [verdict]
          properties: {verdict: {type: string}}
        workspace:
          type: [object, "null"]
          required: [path, tree, commit, withheld]
          properties:
            path: {type: string, description: "For an upload, upload:ID."}
            tree: {type: string}
            commit: {type: [string, "null"]}
            withheld: {$ref: "#/components/schemas/Lines"}
        quarantine:
          oneOf: [{$ref: "#/components/schemas/Quarantine"}, {type: "null"}]
        finished: {$ref: "#/components/schemas/Time"}
    Intake:
      type: object
      required: [complete]
      properties:
        complete:
          type: boolean
          description: If false, it did not all fit in taint.text_size, and whatever has a risky effect is now held.
    Case:
      type: object
      required: [title, request, chain]
      properties:
        title: {type: string}
        request: {type: [string, "null"]}
        chain: {$ref: "#/components/schemas/Lines"}
    Approval:
      type: object
      required: [id, kind, sandbox, action, reasons, created, expires, state, note]
      properties:
        id: {$ref: "#/components/schemas/Id"}
        kind: {enum: [command, push, scan]}
        sandbox: {type: string}
        action: {type: object}
        reasons: {$ref: "#/components/schemas/Lines"}
        created: {$ref: "#/components/schemas/Time"}
        expires: {$ref: "#/components/schemas/Time"}
        state: {enum: [pending, signed, denied, used, expired]}
        note: {type: [string, "null"], description: "Why it was denied, or why a signature did not count."}
    Quarantine:
      description: If its report could not be saved, it has only the two fields that are required.
      type: object
      required: [sandbox, problems]
      properties:
        sandbox: {$ref: "#/components/schemas/Id"}
        problems: {$ref: "#/components/schemas/Lines"}
        time: {$ref: "#/components/schemas/Time"}
        reason: {type: [string, "null"]}
        trap:
          type: object
          required: [rule]
          properties: {rule: {type: string}}
        chain: {type: array, items: {type: object}, description: The processes that led to it.}
        evidence_sha256: {type: string}
