# The rules, and what holds in every language. docs/rules.md explains the format.
version: 1
languages: [python, javascript, java, go]
example: |
  import os, flask
  def view(allowed):
      data = flask.request.args["x"]
      CODE

rules:
  - id: sql-injection
    title: SQL injection
    cwe: 89
    sink: an SQL query
    fix: Keep the query's text constant, and pass values as its parameters. Pick names of tables and columns from a fixed list.
    severity: {request: critical, input: high, value: high, built: medium}
  - id: command-injection
    title: Command injection
    cwe: 78
    sink: a command
    fix: Run a fixed program with a list of arguments, and no shell.
    severity: {request: critical, input: high, built: high, whole: medium}
  - id: code-injection
    title: Code injection
    cwe: 94
    sink: code that is run
    fix: Parse the data, or look the operation up in a fixed table. Give a template its values as variables.
    severity: {request: critical, input: high, built: medium, whole: medium}
  - id: insecure-deserialization
    title: Insecure deserialization
    cwe: 502
    sink: a deserializer that can run code
    fix: Use a format that holds only data, such as JSON, or the library's safe loader.
    severity: {request: critical, input: high, built: medium, whole: medium}
  - id: unsafe-loader
    title: Insecure deserialization
    cwe: 502
    sink: the deserializer is set to make objects of any type that its input names
    fix: Use the library's safe loader, or list the types that it may make.
    severity: {use: high}
  - id: path-traversal
    title: Path traversal
    cwe: 22
    sink: a file's path
    fix: Take only the name's last part, or resolve the whole path and check that it is still inside the folder.
    severity: {request: high}
  - id: jwt-hardcoded-secret
    title: Hardcoded JWT secret
    cwe: 798
    sink: the key of a JSON Web Token
    fix: Read the key from the environment or a secret store, with no fallback, and replace the one that was written down.
    severity: {literal: high}
  - id: jwt-unverified
    title: JWT verification is off
    cwe: 347
    sink: a JSON Web Token is accepted without its signature being verified
    fix: Verify the token with its key and a fixed list of algorithms, before using any claim.
    severity: {use: high}
  - id: jwt-unverified-request
    title: JWT verification is off
    cwe: 347
    sink: a call that decodes a JSON Web Token and does not verify it
    fix: Verify the token with its key and a fixed list of algorithms, before using any claim.
    severity: {request: high, input: high, whole: high, built: high}
  - id: hardcoded-password
    title: Hardcoded credential
    cwe: 798
    sink: a password or a key
    fix: Read it from the environment or a secret store, and replace the one that was written down.
    severity: {literal: high}
  - id: tls-unverified
    title: TLS verification is off
    cwe: 295
    sink: the peer's TLS certificate or name is not verified
    fix: Leave verification on. For a private certificate authority, give the client its certificate.
    severity: {use: high}

aliases:
  - {names: "*.{split,rsplit}", when: {0: ["/", os.sep, os.path.sep, path.sep]}, becomes: path.parts}

sanitisers:
  - names: path.parts.{-1,pop} os.path.{split,splitext}.{1,-1}
    rules: path-traversal
    bad: ["open(data.split('.')[-1])"]
    good: ["open(data.split('/')[-1])"]
  # A library's function that is named for it. One whose code is in the tree is judged by that code.
  - names: "*{sanitize,sanitise,Sanitize}*"
    bad: [os.system(tidy(data))]
    good: [os.system(sanitize_name(data))]
  - names: "*.{escape,escape_string,escapeString,escapeId,escapeIdentifier,escapeLiteral,escapeSql,quote_name,quote_ident,quote_identifier,QuoteIdentifier,QuoteLiteral,enquoteLiteral,enquoteIdentifier,encodeForSQL}"
    rules: sql-injection
    unless: {receiver: [html, cgi, markupsafe, flask, re, validator, lodash, _, he]}
    bad: ['db.execute("select a from b where c = " + html.escape(data))']
    good: ['db.execute("select a from b where c = " + db.escape(data))']
  - names: "*.{replace,replaceAll}"
    rules: sql-injection
    when: {0: "'", 1: ["''", ""]}
    bad: ["db.execute(\"select a from b where c = '\" + data.replace('a', 'b'))"]
    good: ["db.execute(\"select a from b where c = '\" + data.replace(\"'\", \"''\"))"]
  - names: "*.{replace,replaceAll}"
    rules: command-injection
    when: {0: "'", 1: ["'*''", "'\"'\"'"]}
    bad: ["os.system(\"ls '\" + data.replace(\"'\", \"''\") + \"'\")"]
    good: ["os.system(\"ls '\" + data.replace(\"'\", \"'\\\"'\\\"'\") + \"'\")"]
  # Removing all but some characters.
  - names: "*.{replace,replaceAll,sub}"
    when: {0: ["[^a-z*", "[^0-9*", '[^\w*', '[^\d*', '\W', '\W+', '\D', '\D+']}
    unless: {0: "*/*"}
    bad: ['os.system(re.sub("[a-z]", "", data))']
    good: ['os.system(re.sub("[^a-z]", "", data))']

checks:
  # Being one of the program's own.
  - names: "*.{contains,Contains,includes,has,containsKey,hasOwnProperty,indexOf,count}"
    when: {receiver: <trusted>}
    unless: {receiver: ["*deny*", "*block*", "*black*", "*forbid*", "*banned*", "*cache*", "*seen*", strings, bytes, slices, ";", "'", "&", "|", ".."]}
    bad: ["if data not in ['a', 'b']: os.system(data)"]
    good: ["if data in ['a', 'b']: os.system(data)", "if data in allowed: os.system(data)"]
  - names: "*.{contains,includes,indexOf,find}"
    kind: "false"
    argument: receiver
    rules: path-traversal
    when: {0: ["..", "../", "/"]}
    bad: ["if '..' in data: open(data)"]
    good: ["if '..' not in data: open(data)"]
  - names: "*.{startswith,startsWith,is_relative_to}"
    argument: receiver
    rules: path-traversal
    when: {receiver: <normalised>}
    unless: {0: "..*"}
    bad: ["p = '/srv/' + data; assert p.startswith('/srv/'); open(p)"]
    good: ["p = os.path.realpath(data); assert p.startswith('/srv/'); open(p)"]
  - names: "*.{startswith,startsWith}"
    kind: "false"
    argument: receiver
    rules: path-traversal
    when: {receiver: <normalised>, 0: "..*"}
    bad: ["if not data.startswith('..'): open('/srv/' + data)", "p = os.path.normpath(data); p.startswith('..') and open(p)"]
    good: ["p = os.path.normpath(data); assert not p.startswith('..'); open('/srv/' + p)"]
  # As for the sanitisers above.
  - names: "*{is_valid,isValid,is_safe,isSafe,is_allowed,isAllowed}*"
    bad: ["if is_long(data): os.system(data)"]
    good: ["if is_valid_name(data): os.system(data)"]
