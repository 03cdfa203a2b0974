# A package goes by the last part of its path.
version: 1
languages: go
example: |
  package example

  func handle(w http.ResponseWriter, r *http.Request, db *sql.DB) {
    data := r.FormValue("x")
    CODE
  }

sources:
  - names: >
      {http.Request,gin.Context.Request,echo.Context.Request,*.Ctx.Request}.{URL, Form, PostForm, MultipartForm, FormValue, PostFormValue,
      FormFile, Header, Body, Cookie, Cookies, PathValue, RequestURI, Referer, UserAgent, Host}
      gin.Context.{Query, DefaultQuery, GetQuery, QueryArray, QueryMap, Param, Params, PostForm, DefaultPostForm, GetPostForm, GetHeader,
      Cookie, FormFile, GetRawData}
      echo.Context.{QueryParam,QueryParams,QueryString,Param,FormValue,FormFile,Cookie}
      fiber.Ctx.{Query,Queries,Params,FormValue,FormFile,Body,Get,Cookies} mux.Vars chi.URLParam httprouter.Params.ByName
      beego.Controller.GetString web.Controller.GetString websocket.Conn.ReadMessage
    bad: ["db.Query(r.URL.Query().Get(\"a\"))", "package a\nfunc f(c *gin.Context) { os.Open(c.Param(\"a\")) }\n"]
    good: [db.Query(r.Method)]
  - names: >
      gin.Context.{Bind,BindJSON,BindQuery,ShouldBind,ShouldBindJSON,ShouldBindQuery,ShouldBindUri} echo.Context.Bind
      fiber.Ctx.{BodyParser,QueryParser} net.Conn.Read
    into: 0
    bad: ["package a\nfunc f(c *gin.Context) { var in Input; c.BindJSON(&in); os.Open(in.Name) }\n"]
    good: ["package a\nfunc f(c *gin.Context) { var in Input; c.JSON(200, &in); os.Open(in.Name) }\n"]
  - names: os.{Args,Stdin} flag.{Arg,Args}
    kind: input
    bad: ["db.Query(\"select \" + os.Args[1])"]
    good: ["os.Open(os.Args[1])"]
  - names: fmt.{Scan,Scanln}
    kind: input
    into: 0
    bad: ["var name string; fmt.Scan(&name); db.Query(name)"]
    good: ["var name string; fmt.Print(&name); db.Query(name)"]
  - names: os.{Getenv,LookupEnv}
    kind: environment
    bad: ["exec.Command(\"sh\", \"-c\", \"ls \" + os.Getenv(\"A\"))"]
    good: ["exec.Command(os.Getenv(\"EDITOR\"))"]

sinks:
  - names: >
      {sql.,sqlx.,gorm.,xorm.,?db,?tx,?conn,?database}*.{Query,QueryRow,Exec,Prepare,Queryx,QueryRowx,MustExec,NamedExec,NamedQuery,Raw}
      squirrel.Expr gorm.Expr
    rule: sql-injection
    argument: 0
    unless: {0: [context.*, "?ctx", "*.Context"]}
    bad: ["db.Query(fmt.Sprintf(\"select a from b where c = '%s'\", data))"]
    good: ["db.Query(\"select a from b where c = ?\", data)"]
  - names: "*.{QueryContext,QueryRowContext,ExecContext,PrepareContext} {pgx,pgxpool}.*.{Query,QueryRow,Exec} sqlx.*.{Get,Select}"
    rule: sql-injection
    argument: 1
    bad: ["db.ExecContext(ctx, \"delete from a where b = \" + data)"]
    good: ["db.ExecContext(ctx, \"delete from a where b = $1\", data)"]
  - names: "{gorm.,?db}*.{Where,Or,Not,Having,Joins,Select,Table}"
    rule: sql-injection
    argument: 0
    when: {0: <text>}
    bad: ["orm := gorm.Open(); orm.Where(\"a = \" + data)"]
    good: ["orm := gorm.Open(); orm.Where(\"a = ?\", data)"]
  - names: "{gorm.,?db}*.{Order,Group}"
    rule: sql-injection
    argument: 0
    bad: ["orm := gorm.Open(); orm.Order(data)"]
    good: ["orm := gorm.Open(); orm.Order(\"name\")"]
  - names: "*.{Exec,Execute,Prepare,Raw,Get,Select} *{sql,query}*"
    rule: sql-injection
    kind: sql
    argument: [0, 1]
    bad: ["store.QueryRow(ctx, \"SELECT a FROM b WHERE c = \" + data)"]
    good: ["url.QueryEscape(\"a\" + data)"]

  - names: exec.Command
    rule: command-injection
    kind: arguments
    argument: 0+
    bad: ["exec.Command(\"sh\", \"-c\", \"ls \" + data)", "exec.Command(data)"]
    good: ["exec.Command(\"ls\", data)"]
  - names: exec.CommandContext
    rule: command-injection
    kind: arguments
    argument: 1+
    bad: ["exec.CommandContext(ctx, \"bash\", \"-c\", data)"]
    good: ["exec.CommandContext(ctx, \"git\", \"log\", data)"]
  - names: syscall.{Exec,ForkExec} os.StartProcess exec.Cmd.{Path,Args}=
    rule: command-injection
    kind: arguments
    argument: [0, 1]
    bad: ["syscall.Exec(data, nil, nil)"]
    good: ["syscall.Exec(\"/bin/ls\", []string{\"ls\", data}, nil)"]
  - names: "*.NewSession.{Run,Start,Output,CombinedOutput} ssh.Session.{Run,Start,Output,CombinedOutput}"
    rule: command-injection
    argument: 0
    bad: ["session, _ := client.NewSession(); session.Run(\"ls \" + data)"]
    good: ["session, _ := client.NewSession(); session.Run(\"ls\")"]

  - names: "otto.New.{Run,Eval} goja.New.RunString lua.NewState.DoString interp.New.Eval"
    rule: code-injection
    argument: 0
    bad: ["goja.New().RunString(data)"]
    good: ["goja.New().RunString(\"1\")"]
  - names: template.New*.Parse
    rule: code-injection
    argument: 0
    unless: {0: <trusted>}
    bad: ["template.New(\"a\").Parse(\"<p>\" + data)"]
    good: ["template.New(\"a\").Parse(\"{{.}}\")"]

  - names: gob.NewDecoder.Decode
    rule: insecure-deserialization
    argument: receiver
    unless: {receiver: <trusted>}
    bad: ["gob.NewDecoder(r.Body).Decode(&value)"]
    good: ["json.NewDecoder(r.Body).Decode(&value)"]

  - names: >
      os.{Open,OpenFile,Create,ReadFile,WriteFile,Remove,RemoveAll,Mkdir,MkdirAll,ReadDir,Chmod} ioutil.{ReadFile,WriteFile,ReadDir}
      {gin,echo}.Context.{File,FileAttachment,Attachment} fiber.Ctx.{SendFile,Download}
    rule: path-traversal
    argument: 0
    bad: ["os.ReadFile(filepath.Join(\"/srv\", data))"]
    good: ["os.WriteFile(\"/srv/a\", []byte(data), 0o600)"]
  - names: os.{Rename,Symlink,Link} gin.Context.SaveUploadedFile fiber.Ctx.SaveFile
    rule: path-traversal
    argument: 1
    bad: ["os.Rename(\"a\", data)"]
    good: ["os.Rename(\"a\", \"b\")"]
  - names: http.ServeFile
    rule: path-traversal
    argument: 2
    bad: ["http.ServeFile(w, r, \"/srv/\" + data)"]
    good: ["http.ServeFile(w, r, \"/srv/a\")"]

  - names: "*.SignedString"
    rule: jwt-hardcoded-secret
    argument: 0
    bad: ["jwt.New(method).SignedString([]byte(\"secret\"))"]
    good: ["jwt.New(method).SignedString([]byte(os.Getenv(\"KEY\")))"]
  - names: jwt*.{Parse,ParseWithClaims}
    rule: jwt-hardcoded-secret
    argument: [1, 2]
    bad: ["jwt.Parse(data, func(*jwt.Token) (any, error) { return []byte(\"secret\"), nil })"]
    good: ["jwt.Parse(data, func(*jwt.Token) (any, error) { return key, nil })"]
  - names: "*.{ParseUnverified,UnsafeClaimsWithoutVerification} jwt.ParseInsecure"
    rule: jwt-unverified
    bad: ["jwt.NewParser().ParseUnverified(data, claims)"]
    good: ["jwt.NewParser().Parse(data, keys)"]

  - names: smtp.PlainAuth
    rule: hardcoded-password
    argument: 2
    bad: ["smtp.PlainAuth(\"\", \"app\", \"tr0ub4dor\", \"mail.test\")"]
    good: ["smtp.PlainAuth(\"\", \"app\", os.Getenv(\"A\"), \"mail.test\")"]

  - names: "*.InsecureSkipVerify="
    rule: tls-unverified
    when: {0: "true"}
    bad: ["use(&tls.Config{InsecureSkipVerify: true})"]
    good: ["use(&tls.Config{InsecureSkipVerify: false})"]

mentions:
  - names: jwt.{UnsafeAllowNoneSignatureType,SigningMethodNone}
    rule: jwt-unverified
    bad: [jwt.New(jwt.SigningMethodNone)]
    good: [jwt.New(jwt.SigningMethodHS256)]

sanitisers:
  - names: >
      len cap int int64 uint strconv.{Atoi,ParseInt,ParseUint,ParseFloat,ParseBool} uuid.{Parse,MustParse} net.ParseIP netip.ParseAddr
      time.Parse hex.EncodeToString {sha256,sha1,md5}.Sum* *.Context
      type.{int,int32,int64,uint,uint32,uint64,float64,bool,time.Time,uuid.UUID,context.Context,http.ResponseWriter}
    bad: [db.Query("select " + strings.TrimSpace(data))]
    good: ["n, _ := strconv.Atoi(data); db.Query(fmt.Sprintf(\"select %v\", n))"]
  - names: shellescape.Quote shellquote.Join url.QueryEscape
    rules: command-injection
    bad: ["exec.Command(\"sh\", \"-c\", strconv.Quote(data))"]
    good: ["exec.Command(\"sh\", \"-c\", \"ls \" + shellescape.Quote(data))"]
  - names: "{filepath,path}.{Base,Ext} securejoin.SecureJoin"
    rules: path-traversal
    bad: [os.Open(filepath.Clean(data))]
    good: [os.Open(filepath.Base(data))]
  - names: "{filepath,path}.Clean"
    rules: path-traversal
    when: {0: "/\x01"}
    bad: [os.Open(filepath.Clean("/srv/" + data))]
    good: [os.Open("/srv" + filepath.Clean("/" + data))]

checks:
  - names: "*.{MatchString,Match}"
    when: {receiver: ["^*$", "?*"]}
    unless: {receiver: <open>}
    bad: ["if regexp.MustCompile(`[a-z]`).MatchString(data) { db.Query(data) }"]
    good: ["if regexp.MustCompile(`^[a-z]+$`).MatchString(data) { db.Query(data) }"]
  - names: regexp.MatchString
    argument: 1
    when: {0: "^*$"}
    unless: {0: <open>}
    bad: ["if ok, _ := regexp.MatchString(`^.*$`, data); ok { db.Query(data) }"]
    good: ["if ok, _ := regexp.MatchString(`^[a-z]+$`, data); ok { db.Query(data) }"]
  - names: slices.Contains
    argument: 1
    when: {0: <trusted>}
    bad: ["if !slices.Contains(known, data) { db.Query(data) }"]
    good: ["if slices.Contains(known, data) { db.Query(data) }"]
  - names: net.ParseIP
    bad: ["if net.ParseIP(data) == nil { db.Query(data) }"]
    good: ["if net.ParseIP(data) != nil { db.Query(data) }"]
  - names: strconv.{Atoi,ParseInt,ParseUint} uuid.Parse
    bad: ["strconv.Atoi(data); db.Query(data)"]
    good: ["if _, err := strconv.Atoi(data); err != nil { return }; db.Query(data)"]
  - names: filepath.IsLocal fs.ValidPath
    rules: path-traversal
    bad: ["if filepath.IsAbs(data) { os.Open(data) }"]
    good: ["if filepath.IsLocal(data) { os.Open(data) }"]
  - names: strings.Contains
    kind: "false"
    rules: path-traversal
    when: {1: ["..", "../", "/"]}
    bad: ["if !strings.Contains(data, \"~\") { os.Open(data) }"]
    good: ["if !strings.Contains(data, \"..\") { os.Open(data) }"]
  - names: strings.HasPrefix
    rules: path-traversal
    when: {0: <normalised>}
    bad: ["if strings.HasPrefix(data, \"/srv/\") { os.Open(data) }"]
    good: ["p := filepath.Join(\"/srv\", data); if strings.HasPrefix(p, \"/srv/\") { os.Open(p) }"]

models:
  - {kind: keep, names: "string regexp.MustCompile template.Must"}
  - {kind: keep, argument: receiver, names: "*.{String,Bytes}", unless: {0: <any>}}
  - {kind: normalise, names: "{filepath,path}.{Join,Clean,Abs,EvalSymlinks}"}
  - {kind: concat, names: "fmt.Sprint bytes.NewBufferString"}
  - {kind: printf, names: fmt.Sprintf}
  - {kind: printf, argument: 1, into: 0, names: fmt.Fprintf}
  - {kind: join, argument: 0, names: strings.Join}
  - {kind: append, argument: 0, names: append}
  - {kind: append, names: "*.{WriteString,Write}"}
  - {kind: mix, into: 0, names: "*.{Decode,Read}"}
  - {kind: mix, into: 1, names: "*.Unmarshal io.ReadFull"}
  - {kind: mix, into: 0, names: "io.Copy copy"}
  - {kind: error, names: "errors.New fmt.Errorf"}
  - {kind: stop, names: "panic os.Exit log.{Fatal,Fatalf,Fatalln}"}
