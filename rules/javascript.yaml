version: 1
languages: javascript
example: |
  const cp = require("child_process"), fs = require("fs"), path = require("path"), jwt = require("jsonwebtoken");
  app.get("/", async (req, res) => {
    const data = req.query.x;
    CODE
  });

aliases:
  - names: >
      parameter.{req,request} req request ?{ctx,c,context,this,event}.{request,req}
      {express,fastify,next,next/server,http,@hapi/hapi}.{Request,FastifyRequest,NextApiRequest,NextRequest,IncomingMessage}
      callback.*{app,router,express,server,fastify}*.{get,post,put,patch,delete,all,use}.0 callback.{http,https}.createServer.0
    becomes: "?request"
  - {names: "parameter.ctx koa.Context", becomes: "?ctx"}
  - {names: "fs/promises fs.promises fs-extra graceful-fs", becomes: fs}
  - {names: "child-process-promise promisify-child-process child-process-es6-promise mz/child_process", becomes: child_process}
  - {names: "js-yaml", becomes: yaml}
  - {names: "jsonwebtoken", becomes: jwt}
  - {names: "{window,global,globalThis}.eval", becomes: eval}

sources:
  - names: >
      ?request.{query, body, params, param, headers, header, get, cookies, url, originalUrl, path, file, files, payload, rawBody, json,
      text, formData, nextUrl, hostname, queries, parseBody}
      ?ctx.{query,params,querystring,path,url,headers,cookies,get} callback.?request.on.0
      ?event.{body,queryStringParameters,pathParameters,headers}
    bad: [cp.exec(req.body.a), "server.post('/', ({body}) => eval(body));\n", "req.on('data', chunk => eval(chunk))"]
    good: [cp.exec(req.method), fs.readFile(req.user.home)]
  - names: "@*{Query,Body,Param,Headers,UploadedFile,Args} function({request,req,_,_req,_request}).{GET,POST,PUT,PATCH,DELETE} callback.?{socket,sock,ws,websocket,conn,client}.{on,once}.0 {,window.,document.}location.{hash,search,href} {,react-router.,react-router-dom.,next/navigation.}{useSearchParams,useParams}"
    bad: ["class A { get(@Param('name') name: string) { eval(name) } }\n"]
    good: ["class A { get(@Inject() name: string) { fs.readFile(name) } }\n"]
  - names: >
      process.argv callback.{readline*.question,readline*.on,process.stdin.on,process.stdin.once}.0 readline/promises*.question
      readline-sync.{question,prompt} yargs*.{argv,parse,parseSync} commander*.opts inquirer.prompt util.parseArgs
    kind: input
    bad: ['eval(process.argv[2])']
    good: ['fs.readFile(process.argv[2])']
  - names: process.env fs.{readFile,readFileSync}
    kind: environment
    bad: [cp.exec("ls " + process.env.A), 'cp.exec("ls " + fs.readFileSync("a"))']
    good: [fs.readFile(process.env.A)]

sinks:
  - names: >
      {mysql,mysql2,mysql2/promise,pg,mssql,mariadb,oracledb,sequelize,typeorm,?db,?pool,?conn,?connection,?client,?sequelize,?manager,?dataSource}*.{query,execute}
      {sqlite3,better-sqlite3,sqlite,pg-promise}*.{run,all,get,each,exec,prepare,any,one,many,none,oneOrNone}
      *.{whereRaw, orWhereRaw, havingRaw, orderByRaw, groupByRaw, joinRaw, $queryRawUnsafe, $executeRawUnsafe}
      *{knex,db,sql,trx,prisma}*.{raw,unsafe} *sequelize*.literal
    rule: sql-injection
    argument: [0, 0.text, 0.sql]
    bad: ["db.query(`select a from b where c = ${data}`)", "knex('a').whereRaw('b = ' + data)", "pool.query({text: data})"]
    good:
      - db.query("select a from b where c = ?", [data])
      - "pool.query({text: 'select $1', values: [data]})"
      - prisma.$queryRaw`select a from b where c = ${data}`
  - names: "*QueryBuilder*.{where,andWhere,orWhere,having,orderBy}"
    rule: sql-injection
    argument: 0
    when: {0: <text>}
    bad: ["users.createQueryBuilder().where('a = ' + data)"]
    good: ["users.createQueryBuilder().where('a = :a', {a: data})"]
  - names: "*.{execute,exec,run,all,get,each,prepare,raw,any,one,many,none,oneOrNone,batch} execute *{sql,query}*"
    rule: sql-injection
    kind: sql
    argument: 0
    bad: ["store.all('SELECT a FROM b WHERE c = ' + data)"]
    good: ["cache.get('user ' + data)"]

  - names: >
      {child_process,?child_process,?childProcess,shelljs}.{exec,execSync,execAsync} exec execSync
      execa.{command,commandSync,execaCommand,execaCommandSync,shell,shellSync} node-cmd.{run,runSync,get} sudo-prompt.exec
      sync-exec await-exec exec-sh exec-sh.promise
    rule: command-injection
    argument: 0
    bad: [cp.exec("ls " + data), "require('util').promisify(cp.exec)(`ls ${data}`)"]
    good: [cp.exec("ls"), /a/.exec(data)]
  - names: child_process.{spawn,spawnSync,execFile,execFileSync} cross-spawn execa execa.{execa,sync}
    rule: command-injection
    argument: [0, 1]
    when: {"*.shell": <any>}
    unless: {"*.shell": ["false", "null", "?*.shell"]}
    bad: ["cp.spawn('ls', [data], {shell: true})"]
    good: ["cp.spawn('ls', [data], {shell: false})"]
  - names: child_process.{spawn,spawnSync,execFile,execFileSync,fork} cross-spawn execa execa.{execa,sync}
    rule: command-injection
    kind: arguments
    argument: [0, 1]
    bad: ["cp.spawn('sh', ['-c', data])", "cp.execFile(data, ['-l'])"]
    good: ["cp.execFile('ls', [data])"]

  - names: >
      eval vm.{runInContext,runInNewContext,runInThisContext,compileFunction,Script} vm2.*.run safe-eval safer-eval node-eval
      mathjs.eval vm.SourceTextModule Object.getPrototypeOf.constructor
      *.$where=
    rule: code-injection
    argument: 0
    bad: [eval(data), "vm.runInNewContext('1 + ' + data)"]
    good: [JSON.parse(data)]
  - names: "{ejs,pug,handlebars,dot}.{render,compile} nunjucks.renderString {lodash,underscore,_}.template"
    rule: code-injection
    argument: 0
    unless: {0: "fs.readFile*"}
    bad: [ejs.render(data)]
    good: ["ejs.render('<%= a %>', {a: data})", "ejs.render(fs.readFileSync('a.ejs'))"]
  - names: Function
    rule: code-injection
    argument: "-1"
    bad: ["new Function('a', data)"]
    good: ["const f = new Function('a', 'return a')"]
  - names: require
    rule: code-injection
    argument: 0
    when: {0: "?request.*"}
    bad: ["require(data)"]
    good: ["require(process.env.PLUGIN)"]
  - names: setTimeout setInterval
    rule: code-injection
    argument: 0
    when: {0: <text>}
    bad: ["setTimeout('show(' + data + ')', 1)"]
    good: ["setTimeout(() => show(data), 1)"]

  - names: "{node-serialize,serialize-to-js,funcster,cryo,?serialize}.{unserialize,deserialize,deepDeserialize,parse}"
    rule: insecure-deserialization
    argument: 0
    bad: [require("node-serialize").unserialize(data)]
    good: [JSON.parse(data)]
  - names: yaml.{load,loadAll}
    rule: insecure-deserialization
    argument: 0
    when: {1.schema: ["*FULL_SCHEMA", "*extend"]}
    bad: ["require('js-yaml').load(data, {schema: yaml.DEFAULT_FULL_SCHEMA})"]
    good: [require("js-yaml").load(data)]

  - names: >
      fs.{readFile, writeFile, appendFile, open, unlink, rm, rmdir, mkdir, readdir, stat, exists, remove, outputFile, readJson}{,Sync}
      fs.{createReadStream,createWriteStream} ?request.files*.mv
    rule: path-traversal
    argument: 0
    bad: ["fs.readFile(path.join(__dirname, data))", "fs.promises.unlink('/srv/' + data)"]
    good: ["fs.writeFile('/srv/a', data)"]
  - names: fs.{rename,copyFile,cp,copy,move,symlink}{,Sync}
    rule: path-traversal
    argument: [0, 1]
    bad: ["fs.renameSync('a', data)"]
    good: ["fs.renameSync('a', 'b')"]
  - names: "*.{sendFile,sendfile} ?{res,response}*.download"
    rule: path-traversal
    argument: 0
    unless: {"*.root": <any>}
    bad: [res.sendFile("/srv/" + data)]
    good: ["res.sendFile(data, {root: '/srv'})"]

  - names: "{jwt,?jwt}.{sign,verify} jwt-simple.{encode,decode} jose.jwtVerify"
    rule: jwt-hardcoded-secret
    argument: 1
    bad: ["jwt.sign({}, 'secret')", "jwt.verify(data, process.env.KEY || 'dev')"]
    good: ["jwt.sign({}, process.env.KEY)"]
  - names: jose.SignJWT*.sign *.secretOrKey=
    rule: jwt-hardcoded-secret
    argument: 0
    bad: ["new jose.SignJWT({}).setIssuedAt().sign(new TextEncoder().encode('secret'))"]
    good: ["use({secretOrKey: process.env.KEY})"]
  - names: "{express-jwt,koa-jwt,express-jwt.expressjwt} *JwtModule.register"
    rule: jwt-hardcoded-secret
    argument: 0.secret
    bad: ["require('express-jwt')({secret: 'secret'})"]
    good: ["require('express-jwt')({secret: process.env.KEY})"]
  - names: "{jwt,?jwtService}.decode jose.{decodeJwt,UnsecuredJWT.decode} jwt-decode jwt-decode.jwtDecode"
    rule: jwt-unverified-request
    argument: 0
    unless: {1.complete: "true"}
    bad: [jwt.decode(data)]
    good: ["jwt.verify(data, key); jwt.decode(data)"]
  - names: jwt.verify
    rule: jwt-unverified
    when: {2.algorithms: none}
    bad: ["jwt.verify(data, key, {algorithms: ['none']})"]
    good: ["jwt.verify(data, key, {algorithms: ['HS256']})"]
  - names: jwt.sign
    rule: jwt-unverified
    when: {2.algorithm: none}
    bad: ["jwt.sign({}, null, {algorithm: 'none'})"]
    good: ["jwt.sign({}, key, {algorithm: 'HS256'})"]
  - names: jwt-simple.decode
    rule: jwt-unverified
    when: {2: "true"}
    bad: ["require('jwt-simple').decode(data, key, true)"]
    good: ["require('jwt-simple').decode(data, key)"]

  - names: "{sequelize,sequelize.Sequelize,Sequelize}"
    rule: hardcoded-password
    argument: 2
    bad: ["new Sequelize('shop', 'app', 'tr0ub4dor')"]
    good: ["new Sequelize('shop', 'app', process.env.A)"]

  - names: "*.{rejectUnauthorized,strictSSL}="
    rule: tls-unverified
    when: {0: ["false", "0"]}
    bad: ["new https.Agent({rejectUnauthorized: false})"]
    good: ["new https.Agent({rejectUnauthorized: true})"]
  - names: "*.NODE_TLS_REJECT_UNAUTHORIZED="
    rule: tls-unverified
    when: {0: "0"}
    bad: ["process.env.NODE_TLS_REJECT_UNAUTHORIZED = '0'"]
    good: ["process.env.NODE_TLS_REJECT_UNAUTHORIZED = '1'"]
  - names: define.checkServerIdentity
    rule: tls-unverified
    when: {0: "null", 1: empty}
    bad: ["tls.connect({checkServerIdentity: () => undefined})"]
    good: ["tls.connect({checkServerIdentity: (host, peer) => tls.checkServerIdentity(host, peer)})"]

sanitisers:
  - names: >
      parseInt parseFloat Number Boolean BigInt Date Number.{parseInt,parseFloat} Math.* *.{length,size,digest,toFixed,toISOString}
      zod*.{number,enum,boolean,uuid}*.{parse,safeParse}
      bcrypt*.{hash,hashSync} type.{number,boolean} type.*Parse{Int,Float,Bool,UUID,Enum}Pipe ?request.{method,user,session,app}
    bad: [cp.exec(String(data))]
    good: ["cp.exec('sleep ' + parseInt(data, 10))", cp.exec("sleep " + +data)]
  - names: "*.{findOne,findById,findByPk,findUnique,findFirst,findAll,findMany,findOneBy}"
    bad: [fs.readFile(tidy(data).path)]
    good: [fs.readFile((await Report.findById(data)).path)]
  - names: "{shell-quote.quote,shell-escape,shescape*.quote} encodeURIComponent"
    rules: command-injection
    bad: [cp.exec(decodeURIComponent(data))]
    good: ["cp.exec('ls ' + require('shell-quote').quote([data]))"]
  - names: "*.toString"
    rules: [sql-injection, command-injection, code-injection, path-traversal]
    when: {0: hex}
    bad: ["cp.exec(Buffer.from(Buffer.from(data).toString('hex'), 'hex').toString())"]
    good: ["cp.exec('ls ' + Buffer.from(data).toString('hex'))"]
  # What a narrow pattern finds.
  - names: "*.exec"
    when: {receiver: <text>}
    unless: {receiver: [<open>, "*/*", '*\s*', "* *"]}
    bad: ["cp.exec(/a=(.*)/.exec(data)[1])"]
    good: ["cp.exec(/[0-9]+/.exec(data)[0])"]
  - names: "*.match"
    when: {0: <text>}
    unless: {0: [<open>, "*/*", '*\s*', "* *"]}
    bad: ["cp.exec(data.match(/a=(.*)/)[1])"]
    good: ["cp.exec(data.match(/[0-9]+/)[0])"]
  - names: path.normalize.{replace,replaceFirst}
    rules: path-traversal
    when: {0: '^(*\.\.*)+'}
    bad: ["fs.readFile(path.normalize(data).replace(/a/g, ''))"]
    good: ['fs.readFile("/srv/" + path.normalize(data).replace(/^(\.\.\/)+/, ""))']
  # Multer chooses where an upload is kept.
  - names: path.basename path.extname encodeURIComponent filenamify ?request.{file,files}.{path,filename,destination}
    rules: path-traversal
    bad: [fs.readFile(path.normalize(data))]
    good: [fs.readFile(path.basename(data)), fs.readFile(req.file.path)]
  - names: "{mysql,mysql2,sqlstring,?db,?pool,?connection}*.format pg-format *.`"
    rules: sql-injection
    bad: ["db.query(require('util').format('select %s', data))"]
    good: ["db.query(mysql.format('select ?', [data]))", "db.query(sql`select ${data}`)"]

checks:
  - names: "*.test"
    when: {receiver: ["^*$", "?*"]}
    unless: {receiver: [<open>, "^*/*"]}
    bad: ["if (/[a-z]+/.test(data)) cp.exec(data)"]
    good: ["if (!/^[a-z]+$/.test(data)) return; cp.exec(data)"]
  - names: "*.match"
    argument: receiver
    when: {0: "^*$"}
    unless: {0: <open>}
    bad: ["if (data.match(/^.*$/)) cp.exec(data)"]
    good: ["if (data.match(/^\\d+$/)) cp.exec(data)"]
  # A pattern that lets a slash through says nothing of a path.
  - names: "*.test"
    rules: [sql-injection, command-injection, code-injection]
    when: {receiver: "^*/*$"}
    unless: {receiver: <open>}
    bad: ["if (/^[a-z./]+$/.test(data)) fs.readFile(data)"]
    good: ["if (/^[a-z./]+$/.test(data)) cp.exec(data)"]
  - names: Number.{isInteger,isFinite,isSafeInteger} net.{isIP,isIPv4} validator.{isInt,isNumeric,isAlphanumeric,isAlpha,isUUID,isIP,isFQDN}
    bad: ["if (validator.isEmpty(data)) cp.exec(data)"]
    good: ["if (net.isIP(data)) cp.exec(data)"]
  - names: "*.test"
    kind: "false"
    when: {receiver: ["[^a-z*", "[^0-9*", '[^\w*', '[^\d*', '\W', '\D']}
    unless: {receiver: "*/*"}
    bad: ["if (!/[a-z]/.test(data)) cp.exec(data)"]
    good: ["if (!/[^a-z]/.test(data)) cp.exec(data)"]
  - names: Reflect.has Object.{hasOwn,prototype.hasOwnProperty.call}
    argument: 1
    when: {0: <trusted>}
    bad: ["if (data in req.body) cp.exec(data)"]
    good: ["if (data in tools) cp.exec(data)"]
  - names: "*.indexOf"
    argument: receiver
    rules: path-traversal
    when: {receiver: <normalised>}
    unless: {0: ".*"}
    bad: ["if (data.indexOf('/srv/') === 0) fs.readFile(data)"]
    good: ["const p = path.resolve(data); if (p.indexOf('/srv/') === 0) fs.readFile(p)"]
  - names: isNaN
    kind: "false"
    bad: ["if (isNaN(data)) cp.exec(data)"]
    good: ["if (!isNaN(data)) cp.exec(data)"]
  - names: jwt.verify jose.jwtVerify
    kind: throws
    rules: jwt-unverified-request
    bad: ["jwt.decode(data); log(data)"]
    good: ["jwt.verify(data, key); jwt.decode(data)"]

models:
  - {kind: decode, names: Buffer.from, when: {1: hex}}
  - {kind: keep, names: "*.slice.{call,apply} {bluebird,q,Promise}.{promisify,denodeify,nfbind} pify es6-promisify.promisify"}
  - {kind: call, argument: 0, names: "q.nfcall"}
  - {kind: keep, names: "String util.promisify Buffer.from TextEncoder.encode Object.freeze Promise.{resolve,all} structuredClone RegExp crypto.createSecretKey"}
  - {kind: keep, argument: receiver, names: "*.{bind,toString}"}
  - {kind: normalise, names: "path.{join,resolve,normalize} fs.{realpath,realpathSync}"}
  - {kind: concat, argument: receiver, names: "*.concat"}
  # A template with marks in it.
  - {kind: concat, argument: receiver, names: "*.{replace,replaceAll,replaceFirst}", when: {receiver: ["*%s*", "*{*}*", "*'?'*"]}}
  - {kind: printf, names: "util.format sprintf-js.{sprintf,vsprintf} sprintf"}
  - {kind: join, names: "*.join"}
  - {kind: list, argument: 0, names: "Set Array.from"}
  - {kind: record, names: Map}
  - {kind: append, names: "*.{push,add}"}
  - {kind: absorb, names: "*.{splice,reverse}"}
  - {kind: extend, argument: 0, names: Object.assign}
  - {kind: insert, names: "*.unshift"}
  - {kind: remove, names: "*.{pop,shift}"}
  - {kind: entries, argument: 0, names: "Object.{entries,keys,values}"}
  - {kind: clear, names: "*.clear"}
  - {kind: slice, names: "*.slice"}
  - {kind: split, names: "*.split"}
  - {kind: fold, names: "*.{toUpperCase,toLowerCase,startsWith,endsWith,indexOf}"}
  - {kind: decode, names: "decodeURIComponent decodeURI unescape querystring.unescape"}
  - {kind: keep, argument: 1, names: path.relative}
  - {kind: keep, argument: receiver, names: "*.filter", when: {0: Boolean}}
  - {kind: filter, names: "*.{filter,find}"}
  - {kind: every, names: "*.{every,some}"}
  - {kind: call, names: "*.{call,apply}", unless: {receiver: "Object.prototype.*"}}
  - {kind: call, argument: 0, names: "process.nextTick setImmediate"}
  - {kind: promise, names: Promise}
  - {kind: put, names: "*.set"}
  - {kind: get, names: "*.get", unless: {0: "/*"}}
  - {kind: get, names: "*.{charAt,at}"}
  - {kind: each, names: "*.{map,forEach,flatMap}"}
  - {kind: then, names: "*.then"}
  - {kind: contains, names: "*.includes"}
  - {kind: stop, names: "process.exit ?ctx.throw"}
