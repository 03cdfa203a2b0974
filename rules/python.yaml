version: 1
languages: python
example: |
  import os, re, flask, subprocess
  def view():
      data = flask.request.args["x"]
      CODE

aliases:
  - names: >
      {flask,quart,bottle,cherrypy,odoo.http,flask.globals}.request request parameter.{request,req}
      {?self,tornado.web.RequestHandler}.request
    becomes: "?request"
  - {names: "builtins.eval", becomes: eval}
  - {names: "builtins.exec", becomes: exec}
  - {names: functools.partial, when: {0: "subprocess.*", shell: "true"}, becomes: os.system}
  - {names: ruamel.yaml.YAML, when: {typ: unsafe}, becomes: ruamel.Unsafe}
  - names: subprocess.Popen
    when: {0: [sh, bash, zsh, "*/sh", "*/bash"]}
    unless: {0: ["-c", "*.sh"]}
    becomes: subprocess.Shell

sources:
  - names: >
      ?request.{args, form, values, json, get_json, data, get_data, files, cookies, headers, stream, query_string, url, path,
      full_path, base_url, view_args, referrer, user_agent, authorization, environ, host, GET, POST, FILES, COOKIES, META, body,
      path_info, get_full_path, read, query_params, path_params, query, params, forms, match_info, post, text, rel_url, matchdict,
      json_body, media, get_media, get_param, arguments, query_arguments, body_arguments, uri, get_cookie, get_header,
      content_type, mimetype, raw_path, query_dict, build_absolute_uri, get_host, get_full_path_info, multipart, url_root, host_url}
    bad: ['os.system(flask.request.get_json()["a"])', "def view(request):\n    os.system(request.GET.get('a'))\n"]
    good: [os.system(flask.request.method), "def view(request):\n    open(request.user.home)\n"]
  - names: >
      ?self.{get_argument, get_arguments, get_query_argument, get_body_argument, get_cookie, rfile}
      *HTTPRequestHandler.{path,headers} *View.kwargs cgi.FieldStorage *.RequestParser.parse_args
      ?{websocket,ws}.{receive,receive_text,receive_json,receive_bytes,recv} *{sock,conn,client}*.{recv,recvfrom}
    bad: ["class A(http.server.BaseHTTPRequestHandler):\n    def do_GET(self):\n        open(self.path)\n"]
    good: ["class A:\n    def load(self):\n        open(self.path)\n"]
  # The parameters of routes, of Django's views and of tools that a model calls.
  - names: >
      @*.{route,get,post,put,patch,delete,api_route,websocket,expose,tool} @{route,get,post} @*{socketio,sio}*.on
      @{,fastapi.}{Query,Body,Form,Header,Cookie} @fastapi.{Path,File} function(request).* method(request).{get,post,put,patch,delete}
      @*{RequestHandler,BaseHandler,Resource,MethodView}.*.override
    bad: ["@app.get('/{name}')\ndef read(name: str):\n    open(name)\n", "def view(request, name):\n    open(name)\n"]
    good:
      - "@app.get('/{n}')\ndef read(n: int, user=fastapi.Depends(who)):\n    open(n + user)\n"
      - "@app.route('/<int:n>')\ndef read(n):\n    open(n)\n"
  - names: "?event.{body,queryStringParameters,pathParameters,headers}"
    bad: ["def handle(event, context):\n    open(event['body'])\n"]
    good: ["def handle(event, context):\n    open(event['version'])\n"]
  - names: "?environ.{QUERY_STRING,PATH_INFO,REQUEST_URI,HTTP_COOKIE,HTTP_REFERER,HTTP_USER_AGENT,wsgi.input}"
    bad: ["def application(environ, start_response):\n    open(environ['PATH_INFO'])\n"]
    good: ["def application(environ, start_response):\n    open(environ['DOCUMENT_ROOT'])\n"]
  - names: wtforms*.{StringField,TextAreaField,HiddenField,PasswordField,SearchField}.data
    bad: ["class Form:\n    name = wtforms.StringField()\ndef view():\n    open(Form().name.data)\n"]
    good: ["class Form:\n    age = wtforms.IntegerField()\ndef view():\n    open(Form().age.data)\n"]
  - names: input raw_input sys.{argv,stdin} fileinput.input argparse.ArgumentParser.{parse_args,parse_known_args}
    kind: input
    bad: [eval(input())]
    good: ['open(sys.argv[1])']
  - names: >
      {requests,httpx}.{get,post} urllib.request.urlopen os.{environ,getenv} open.{read,readline,readlines}
    kind: environment
    bad: ['os.system("ls " + os.environ["A"])']
    good: ['open(os.environ["A"])']

sinks:
  - names: >
      *{?cur,cursor,conn,db,database,session,engine,sql,psycopg,oracle,odbc,pool,.cr}*.{execute, executemany, executescript, execute_sql,
      exec_driver_sql, copy_expert} ?c.execute
      {sqlalchemy,sqlalchemy.sql,sqlalchemy.sql.expression,sqlmodel,?db,*SQLAlchemy}.{text,literal_column}
      *.objects*.raw django.db.models*.RawSQL pandas.{read_sql,read_sql_query} psycopg*.SQL peewee.SQL
      {asyncpg,?conn,?pool}*.{fetch,fetchrow,fetchval} duckdb*.{sql,query} *spark*.sql
    rule: sql-injection
    argument: [0, sql, query, operation, statement, raw_query]
    bad: ["cursor.execute(data)", "User.objects.raw(f'select * from u where a = {data}')", "sqlalchemy.text('a = %s' % data)"]
    good: ["cursor.execute('select a from b where c = %s', (data,))", "cursor.execute('select a from b limit %d' % data)"]
  - names: "*.objects*.extra"
    rule: sql-injection
    argument: [where, tables, order_by]
    bad: ["User.objects.extra(where=['a = ' + data])"]
    good: ["User.objects.extra(where=['a = %s'], params=[data])"]
  # Anything else that is given what is plainly SQL, and is named for running it.
  - names: >
      *.{execute, executemany, executescript, exec, raw, fetch, fetchrow, fetchval, fetchall, fetch_all, fetch_one, prepare, run,
      select, text} text *{sql,query}*
    rule: sql-injection
    kind: sql
    argument: [0, sql, query]
    bad: ["thing.run_query('select a from b where c = {}'.format(data))"]
    good: ["thing.run_query('word ' + data)", "print('select a from b where c = ' + data)"]

  - names: >
      os.{system,popen,popen2,popen3,popen4} {subprocess,commands}.{getoutput,getstatusoutput} asyncio*.create_subprocess_shell
      pexpect.{run,spawn} *.exec_command {fabric,invoke}*.{run,sudo,local} platform.popen
    rule: command-injection
    argument: [0, cmd, command]
    bad: [os.system("ls " + data), "def f(name):\n    os.popen(f'ls {name}')\n"]
    good: [os.system("ls"), os.system("ls " + shlex.quote(data))]
  - names: subprocess.{run,call,check_call,check_output,Popen}
    rule: command-injection
    argument: [0, args]
    when: {shell: ["true", "1"]}
    bad: ["subprocess.run('ls ' + data, shell=True)"]
    good: ["subprocess.run('ls', input=data, shell=True)"]
  - names: subprocess.{run,call,check_call,check_output,Popen} pty.spawn os.startfile
    rule: command-injection
    kind: arguments
    argument: [0, args]
    unless: {shell: ["true", "1"]}
    bad: ["subprocess.run(['sh', '-c', 'ls ' + data])", "subprocess.run([data, '-l'])", subprocess.run(data.split())]
    good: ["subprocess.run(['ls', '--', data])", "subprocess.run(['grep', '-c', data])"]
  - names: os.{spawnl,spawnle,spawnlp,spawnv,spawnve,spawnvp}
    rule: command-injection
    kind: arguments
    argument: 1+
    bad: ["os.spawnlp(os.P_WAIT, 'sh', 'sh', '-c', data)"]
    good: ["os.spawnlp(os.P_WAIT, 'ls', 'ls', data)"]
  # A shell with no script runs its input.
  - names: subprocess.{run,check_output}
    rule: command-injection
    argument: input
    when: {0: [sh, bash, zsh, "*/sh", "*/bash"]}
    unless: {0: ["-c", "*.sh"]}
    bad: ["subprocess.run(['bash'], input=data)"]
    good: ["subprocess.run(['bash', '-c', 'wc'], input=data)"]
  - names: subprocess.Shell.{communicate,stdin.write}
    rule: command-injection
    argument: [0, input]
    bad: ["subprocess.Popen(['sh'], stdin=subprocess.PIPE).communicate(data)"]
    good: ["subprocess.Popen(['wc'], stdin=subprocess.PIPE).communicate(data)"]
  - names: asyncio*.create_subprocess_exec os.{execl,execle,execlp,execv,execve,execvp,execvpe,posix_spawn,posix_spawnp}
    rule: command-injection
    kind: arguments
    argument: 0+
    bad: ["asyncio.create_subprocess_exec('bash', '-c', data)"]
    good: ["asyncio.create_subprocess_exec('ls', data)"]

  - names: >
      eval exec execfile flask*.render_template_string render_template_string {jinja2,mako.template,django.template}.Template
      jinja2.Environment.from_string code.Interactive*.{runsource,push} {pandas,numexpr}.{eval,evaluate} timeit.timeit
      *.jinja_env.from_string tornado.template.Template bottle.SimpleTemplate django.template.Engine.from_string
      sympy*.{sympify,parse_expr} runpy.{run_path,run_module} builtins.execfile
    rule: code-injection
    argument: [0, source]
    bad: [eval(data), flask.render_template_string("<p>" + data)]
    good: [ast.literal_eval(data), "flask.render_template_string('{{ a }}', a=data)"]

  # Programs load their own plug-ins by name.
  - names: importlib.import_module __import__
    rule: code-injection
    argument: 0
    unless: {0: [<trusted>, <text>]}
    bad: [importlib.import_module(data)]
    good: ["def load(name):\n    importlib.import_module(name)\n"]

  - names: >
      {pickle,cPickle,_pickle,dill,cloudpickle,marshal}.{load,loads,Unpickler} jsonpickle.{decode,loads} shelve.open
      {pandas.read_pickle,joblib.load,ruamel.Unsafe.load} yaml.{unsafe_load,unsafe_load_all,full_load,full_load_all}
    rule: insecure-deserialization
    argument: [0, data, stream]
    bad: [pickle.loads(base64.b64decode(data))]
    good: [json.loads(data), pickle.loads(pickle.dumps(1))]
  - names: torch.load
    rule: insecure-deserialization
    argument: [0, f]
    unless: {weights_only: "true"}
    bad: [torch.load(data)]
    good: ["torch.load(data, weights_only=True)"]
  - names: numpy.load
    rule: insecure-deserialization
    argument: 0
    when: {allow_pickle: "true"}
    bad: ["numpy.load(data, allow_pickle=True)"]
    good: [numpy.load(data)]
  - names: yaml.{load,load_all}
    rule: insecure-deserialization
    argument: [0, stream]
    unless: {1: ["*Safe*", "*BaseLoader"], Loader: ["*Safe*", "*BaseLoader"]}
    bad: [yaml.load(data), "yaml.load(data, Loader=yaml.FullLoader)"]
    good: ["yaml.load(data, Loader=yaml.SafeLoader)", yaml.safe_load(data)]
  - names: yaml.{load,load_all}
    rule: unsafe-loader
    when: {0: <trusted>}
    unless: {1: ["*Safe*", "*BaseLoader", "*FullLoader", "?*"], Loader: ["*Safe*", "*BaseLoader", "*FullLoader", "?*"]}
    bad: ["yaml.load(open('a'), Loader=yaml.Loader)"]
    good: ["yaml.load(open('a'), yaml.CSafeLoader)"]

  - names: >
      open {io,codecs,gzip,bz2,lzma,tarfile,aiofiles,os}.open os.{remove,unlink,rmdir,removedirs,mkdir,makedirs,listdir,scandir,walk,chmod,chown}
      os.path.{exists,isfile,isdir,getsize} shutil.rmtree flask.send_file send_file *responses.FileResponse aiohttp.web.FileResponse zipfile.ZipFile
      os.{stat,lstat,truncate,chdir} glob.{glob,iglob} io.FileIO linecache.{getline,getlines}
    rule: path-traversal
    argument: [0, file, path, filename, path_or_file]
    bad: ["open(os.path.join('/srv', data))", flask.send_file("/srv/" + data)]
    good: ["open('/srv/a', 'w').write(data)", "flask.send_from_directory('/srv', data)"]
  # These take a file's contents too, so only a text counts.
  - names: pandas.read_{csv,excel,json,parquet} PIL.Image.open cv2.imread sqlite3.connect
    rule: path-traversal
    argument: 0
    when: {0: <text>}
    bad: ["pandas.read_csv('/srv/' + data)"]
    good: ["pandas.read_csv(flask.request.files['f'])"]
  - names: shutil.{copy,copy2,copyfile,copytree,move} os.{rename,replace,link,symlink}
    rule: path-traversal
    argument: [0, 1]
    bad: ["shutil.copy('a', data)"]
    good: ["shutil.copy('a', 'b')"]
  - names: "?request.files*.save flask.send_from_directory"
    rule: path-traversal
    argument: 0
    bad: ["f = flask.request.files['f']; f.save('/srv/' + f.filename)"]
    good: ["f = flask.request.files['f']; f.save('/srv/' + secure_filename(f.filename))"]
  - names: "*.{read_text,read_bytes,write_text,write_bytes,unlink,rmdir,iterdir,mkdir,touch} pathlib.*.{open,exists,is_file,is_dir,stat,glob,rglob,rename}"
    rule: path-traversal
    argument: receiver
    bad: [(pathlib.Path("/srv") / data).read_text()]
    good: [pathlib.Path("/srv/a").write_text(data)]

  - names: "{jwt,jose.jwt,jose.jws,jwt.PyJWT}.{encode,decode,sign,verify}"
    rule: jwt-hardcoded-secret
    argument: [1, key]
    bad: ["jwt.encode({}, 'secret')", "jwt.decode(data, os.getenv('KEY', 'dev'), algorithms=['HS256'])"]
    good: ["jwt.encode({}, os.environ['KEY'])", "jwt.encode({}, '<your key>')"]
  - names: authlib.jose.jwt.{encode,decode}
    rule: jwt-hardcoded-secret
    argument: [-1, key]
    bad: ["authlib.jose.jwt.encode(header, claims, 'secret')"]
    good: ["authlib.jose.jwt.encode(header, claims, key)"]
  - names: "*.{JWT_SECRET_KEY,JWT_SECRET}="
    rule: jwt-hardcoded-secret
    argument: 0
    bad: ["app.config['JWT_SECRET_KEY'] = 'secret'"]
    good: ["app.config['JWT_SECRET_KEY'] = os.environ['KEY']"]
  - names: "{jwt,jose.jwt}.{decode,decode_complete}"
    rule: jwt-unverified
    when: {options.verify_signature: "false"}
    bad: ["jwt.decode(data, options={'verify_signature': False})"]
    good: ["jwt.decode(data, key, options={'verify_signature': True})"]
  - names: jwt.decode
    rule: jwt-unverified
    when: {verify: "false"}
    bad: ["jwt.decode(data, verify=False)"]
    good: ["jwt.decode(data, key, verify=True)"]
  - names: "{jwt,jose.jwt}.decode"
    rule: jwt-unverified
    when: {algorithms: ["none", "None"]}
    bad: ["jwt.decode(data, key, algorithms=['HS256', 'none'])"]
    good: ["jwt.decode(data, key, algorithms=['HS256'])"]
  - names: "{jwt,jose.jwt}.encode"
    rule: jwt-unverified
    when: {algorithm: ["none", "None"]}
    bad: ["jwt.encode({}, None, algorithm='none')"]
    good: ["jwt.encode({}, key, algorithm='HS256')"]
  - names: jose.jwt.get_unverified_claims python_jwt.process_jwt
    rule: jwt-unverified-request
    argument: 0
    bad: [jose.jwt.get_unverified_claims(data)]
    good: [jose.jwt.get_unverified_header(data)]

  - names: "{smtplib,ftplib,imaplib}.*.login requests.auth.{HTTPBasicAuth,HTTPDigestAuth} ldap.*.simple_bind_s"
    rule: hardcoded-password
    argument: 1
    bad: ["smtplib.SMTP('mail.test').login('app', 'tr0ub4dor')"]
    good: ["smtplib.SMTP('mail.test').login('app', os.environ['A'])"]

  - names: >
      {requests,httpx,niquests,boto3,hvac,?session,?s,?client}*.verify= *{session,client}*.verify=
      *.{verify_ssl,ssl_verify,verify_certs,validate_cert,validate_certs,check_hostname,assert_hostname}= aiohttp*.ssl=
      *session*.{get,post,put,request}.ssl=
    rule: tls-unverified
    when: {0: "false"}
    bad: ["requests.get(url, verify=False)", "context.check_hostname = False"]
    good: ["requests.get(url, verify='ca.pem')", "report(verify=False)"]
  - names: "*.{verify_mode,cert_reqs,ssl_cert_reqs}="
    rule: tls-unverified
    when: {0: [ssl.CERT_NONE, CERT_NONE, none]}
    bad: [context.verify_mode = ssl.CERT_NONE]
    good: [context.verify_mode = ssl.CERT_REQUIRED]
  - names: "*.set_verify"
    rule: tls-unverified
    when: {0: "*VERIFY_NONE"}
    bad: [context.set_verify(SSL.VERIFY_NONE)]
    good: [context.set_verify(SSL.VERIFY_PEER)]

mentions:
  - names: ssl.{_create_unverified_context,_create_stdlib_context}
    rule: tls-unverified
    bad: [ssl._create_default_https_context = ssl._create_unverified_context]
    good: [ssl.create_default_context()]

sanitisers:
  - names: >
      int float bool len abs round hash id type isinstance uuid.UUID decimal.Decimal ipaddress.{ip_address,ip_network,IPv4Address}
      datetime.* hashlib.* *.{hexdigest,isoformat,strftime,pk,__class__} generate_password_hash
      type.{int,float,bool,typing.Literal,Literal,uuid.UUID,datetime.date,datetime.datetime} type.*.{Request,HttpRequest,Response,Session}
      @*{Depends,Security} @*{mock,pytest}.* function(request).test*
      handler.{request,response,db,session,user,current_user} ?request.{method,user,session,app,state}
    bad: [os.system(str(data))]
    good: [os.system("sleep " + str(int(data))), open(hashlib.sha256(data).hexdigest())]
  # These can be undone.
  - names: "ord *.hex binascii.hexlify"
    rules: [sql-injection, command-injection, code-injection, path-traversal]
    bad: [os.system(bytes.fromhex(data.encode().hex())), "os.system(''.join(chr(ord(c)) for c in data))"]
    good: [os.system("ls " + data.encode().hex())]
  - names: "{pickle,cPickle,dill,cloudpickle,marshal}.dumps"
    rules: insecure-deserialization
    bad: [pickle.loads(json.dumps(data))]
    good: [pickle.loads(pickle.dumps(data))]
  - names: repr
    rules: code-injection
    bad: [os.system(repr(data))]
    good: ["eval(f'len({data!r})')"]
  - names: "*.replace"
    rules: path-traversal
    when: {0: ["/", os.sep, os.path.sep], 1: ["", "_", "-"]}
    bad: ["open('/srv/' + data.replace('../', ''))"]
    good: ["open('/srv/' + data.replace('/', '_'))"]
  - names: "?request.*.get"
    when: {type: [int, float]}
    bad: ["os.system(flask.request.args.get('n', type=str))"]
    good: ["os.system(flask.request.args.get('n', type=int))"]
  # What a narrow pattern finds.
  - names: re.{match,fullmatch,search,findall}
    when: {0: <text>}
    unless: {0: [<open>, "*/*", '*\s*', "* *"]}
    bad: ["os.system(re.search('a=(.*)', data).group(1))"]
    good: ["os.system(re.search('[0-9]+', data).group())"]
  # What a lookup finds is not what it was asked with.
  - names: >
      *.objects*.{get,filter,exclude,first} *.query*.{get,get_or_404,filter,filter_by} *.{get_object_or_404,find_one,fetchone,fetchall}
    bad: [open(tidy(data).path)]
    good: [open(Report.objects.get(name=data).path)]
  - names: "{shlex,pipes}.{quote,join} urllib.parse.{quote,quote_plus}"
    rules: command-injection
    bad: [open(shlex.quote(data))]
    good: [os.system("ls " + shlex.quote(data))]
  - names: "os.path.basename django.utils._os.safe_join *.{secure_filename,safe_join,get_valid_filename,slugify} secure_filename pathlib.*.{name,stem,suffix} io.BytesIO"
    rules: path-traversal
    bad: [os.system(os.path.basename(data))]
    good: [open(os.path.basename(data)), open(pathlib.Path(data).name)]
  - names: psycopg*.{Identifier,Literal} *.mogrify
    rules: sql-injection
    bad: ["cursor.execute(psycopg2.sql.SQL(data))"]
    good: ["cursor.execute(psycopg2.sql.SQL('select {}').format(psycopg2.sql.Identifier(data)))"]

checks:
  - names: "*.{isdigit,isdecimal,isnumeric,isalnum,isalpha,isidentifier}"
    argument: receiver
    bad: ["if data.islower(): os.system(data)"]
    good: ["if data.isdigit(): os.system(data)"]
  - names: re.{match,search}
    argument: 1
    when: {0: ["*$", '*\Z']}
    unless: {0: [<open>, "*/*"]}
    bad: ["if re.match('[a-z]+', data): os.system(data)", "if re.match('^.+$', data): os.system(data)"]
    good: ["if re.match('^[a-z]+$', data): os.system(data)"]
  - names: re.fullmatch
    argument: 1
    unless: {0: [<open>, "*/*"]}
    bad: ["if not re.fullmatch('[a-z]+', data): os.system(data)"]
    good: ["if re.fullmatch('[a-z]+', data) is not None: os.system(data)"]
  - names: "*.fullmatch"
    unless: {receiver: [re, <open>, "*/*"]}
    bad: ["if re.compile('.*').fullmatch(data): os.system(data)"]
    good: ["if re.compile('[a-z]+').fullmatch(data): os.system(data)"]
  - names: "*.match"
    when: {receiver: ["*$", '*\Z']}
    unless: {receiver: [<open>, "*/*"]}
    bad: ["if re.compile('[a-z]+').match(data): os.system(data)"]
    good: ["if re.compile('[a-z]+$').match(data): os.system(data)"]
  - names: "*.match"
    unless: {receiver: [re, <text>]}
    bad: ["if re.match('a', data): os.system(data)"]
    good: ["if NAME.match(data): os.system(data)"]
  # A pattern that lets a slash through says nothing of a path.
  - names: re.{match,search,fullmatch}
    argument: 1
    rules: [sql-injection, command-injection, code-injection]
    when: {0: ["*/*$", '*/*\Z']}
    unless: {0: <open>}
    bad: ["if re.match('[a-z./]+$', data): open(data)"]
    good: ["if re.match('[a-z./]+$', data): os.system(data)"]
  - names: re.fullmatch
    argument: 1
    rules: [sql-injection, command-injection, code-injection]
    when: {0: "*/*"}
    unless: {0: <open>}
    bad: ["if re.fullmatch('[a-z./]+', data): open(data)"]
    good: ["if re.fullmatch('[a-z./]+', data): os.system(data)"]
  - names: "*.{match,fullmatch}"
    rules: [sql-injection, command-injection, code-injection]
    when: {receiver: "*/*"}
    unless: {receiver: <open>}
    bad: ["if re.compile('[a-z./]+$').match(data): open(data)"]
    good: ["if re.compile('[a-z./]+$').match(data): os.system(data)"]
  # A search for any character but some.
  - names: re.search
    kind: "false"
    argument: 1
    when: {0: ["[^a-z*", "[^0-9*", '[^\w*', '[^\d*', '\W', '\D']}
    unless: {0: "*/*"}
    bad: ["if not re.search('[a-z]', data): os.system(data)"]
    good: ["if not re.search('[^a-z]', data): os.system(data)"]
  - names: re.search
    kind: "false"
    argument: 1
    rules: command-injection
    when: {0: ["[*;*|*$*`*", "[*;*|*`*$*", "[*|*;*$*`*"]}
    bad: ["if not re.search('[;&]', data): os.system('ls ' + data)"]
    good: ["if not re.search(r'[;&|`$<>()\\n]', data): os.system('ls ' + data)"]
  # A quoted text with no quote inside is one literal.
  - names: str.inside.contains
    kind: "false"
    argument: receiver
    rules: code-injection
    when: {0: ["'", '"'], receiver: <quoted>}
    bad: ["if \"'\" not in data[1:-1]: eval(data)"]
    good: ["if data.startswith(\"'\") and data.endswith(\"'\") and \"'\" not in data[1:-1]: eval(data)"]
  - names: "*.startswith"
    argument: receiver
    rules: <quoted>
    when: {0: ["'", '"']}
    bad: ["if data.startswith(\"'\"): eval(data)"]
    good: ["if data.startswith('\"') and '\"' not in data[1:-1]: eval(data)"]
  - names: isinstance
    when: {1: [int, float]}
    unless: {1: [str, bytes, list, dict]}
    bad: ["if isinstance(data, (int, str)): os.system(data)"]
    good: ["if isinstance(data, int): os.system(f'sleep {data}')"]
  - names: os.path.basename
    rules: path-traversal
    bad: ["if os.path.basename(data) != data: open(data)"]
    good: ["if os.path.basename(data) == data: open(data)"]
  - names: int float uuid.UUID ipaddress.{ip_address,ip_network,IPv4Address} socket.inet_aton
    kind: throws
    bad: ["str(data); os.system(data)"]
    good: ["ipaddress.ip_address(data); os.system(data)"]
  - names: "*.relative_to"
    kind: throws
    argument: receiver
    rules: path-traversal
    when: {receiver: <normalised>}
    bad: ["p = pathlib.Path(data); p.relative_to('/srv'); open(p)"]
    good: ["p = pathlib.Path(data).resolve(); p.relative_to('/srv'); open(p)"]
  - names: os.path.{commonpath,commonprefix}
    rules: path-traversal
    when: {0: <normalised>}
    bad: ["if os.path.commonpath(['/srv', data]) == base: open(data)"]
    good: ["p = os.path.abspath(data); assert os.path.commonpath(['/srv', p]) == '/srv'; open(p)"]

models:
  - {kind: keep, names: "str bytes re.compile textwrap.dedent copy.{copy,deepcopy} iter"}
  - {kind: keep, argument: receiver, names: "*.{encode,copy,getvalue}", unless: {receiver: ["*jwt", codecs, base64]}}
  - {kind: keep, argument: [1, default], names: "os.getenv os.environ.get *.{config,getenv} typing.cast"}
  - {kind: keep, argument: receiver, names: "argparse.ArgumentParser.parse_args"}
  - {kind: keep, names: functools.partial, unless: {1: <any>}}
  - {kind: list, names: "queue.{Queue,SimpleQueue}", unless: {0: <any>, maxsize: <any>}}
  - {kind: append, names: "queue.{Queue,SimpleQueue}.{put,put_nowait}"}
  - {kind: remove, names: "queue.{Queue,SimpleQueue}.{get,get_nowait}", unless: {0: <any>, timeout: <any>, block: <any>}}
  - {kind: put, argument: 0, names: setattr}
  - {kind: absorb, argument: 0, names: "heapq.heappush bisect.insort"}
  - {kind: mix, into: file, names: print, when: {file: [io.StringIO, <text>]}}
  - {kind: mix, into: 1, names: "{json,pickle,yaml}.dump", when: {1: ["io.*", <text>]}}
  - {kind: split, argument: 0, names: shlex.split}
  - {kind: normalise, names: "os.path.{realpath,abspath,normpath} *.resolve"}
  - {kind: path, names: "os.path.join pathlib.{Path,PurePath}"}
  - {kind: concat, names: io.StringIO}
  - {kind: format, argument: receiver, names: "*.format"}
  - {kind: join, argument: 0, names: "*.join"}
  - {kind: list, argument: 0, names: "list tuple set sorted reversed collections.deque"}
  - {kind: record, names: "dict configparser.{ConfigParser,RawConfigParser} types.SimpleNamespace collections.namedtuple"}
  - {kind: append, names: "*.{append,add,write}"}
  - {kind: absorb, names: "*.{put,put_nowait,reverse,sort,remove,read_string,read_dict,writelines,extendleft}"}
  - {kind: extend, names: "*.{extend,update}"}
  - {kind: insert, names: "*.{insert,appendleft}"}
  - {kind: entries, names: "*.{items,keys,values}"}
  - {kind: zip, names: "zip enumerate"}
  - {kind: clear, names: "*.clear"}
  - {kind: slice, names: "*.slice"}
  - {kind: split, names: "*.split"}
  - {kind: fold, names: "*.{upper,lower,startswith,endswith,find,index}"}
  - {kind: fold, argument: 0, names: len}
  - {kind: decode, names: "urllib.parse.{unquote,unquote_plus} chr {bytes,bytearray}.fromhex binascii.unhexlify"}
  - {kind: each, argument: 1, names: map}
  - {kind: filter, argument: 1, names: filter}
  - {kind: call, argument: 0, names: "asyncio.to_thread *.{submit,add_task,run_in_threadpool}"}
  - {kind: call, argument: 1, names: "*.run_in_executor"}
  - {kind: call, argument: target, names: "threading.Thread multiprocessing.Process"}
  - {kind: put, names: "*.{set,setdefault}"}
  - {kind: get, names: "*.get"}
  - {kind: get, argument: 0, names: getattr}
  - {kind: remove, names: "*.{pop,popleft}"}
  - {kind: contains, names: "*.contains"}
  - {kind: stop, names: "flask.abort abort sys.exit exit"}
