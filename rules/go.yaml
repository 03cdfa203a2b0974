# A package goes by the last part of its path.
version: 1
languages: go
example: |
  package example

  func handle(w http.ResponseWriter, r *http.Request, db *sql.DB) {
    data := r.FormValue("x")
    CODE
  }

aliases:
  - {names: exec.Command, when: {0: [sh, bash, "*/sh", "*/bash"]}, unless: {1: <any>}, becomes: exec.Shell}
  - {names: exec.Command, when: {0: [sh, bash, "*/sh", "*/bash"], 1: "-c"}, unless: {2: <any>}, becomes: exec.Shell}
  - {names: exec.Shell.StdinPipe, becomes: exec.ShellInput}

sources:
  - names: >
      {http.Request,gin.Context.Request,echo.Context.Request,*.Ctx.Request}.{URL, Form, PostForm, MultipartForm, FormValue, PostFormValue,
      FormFile, Header, Body, Cookie, Cookies, PathValue, RequestURI, Referer, UserAgent, Host, BasicAuth, MultipartReader}
      gin.Context.{Query, DefaultQuery, GetQuery, QueryArray, QueryMap, Param, Params, PostForm, DefaultPostForm, GetPostForm, GetHeader,
      Cookie, FormFile, GetRawData, MultipartForm, PostFormArray, PostFormMap, GetQueryArray}
      echo.Context.{QueryParam,QueryParams,QueryString,Param,FormValue,FormParams,FormFile,MultipartForm,Cookie}
      fiber.Ctx.{Query,Queries,Params,FormValue,FormFile,Body,Get,Cookies} mux.Vars chi.URLParam httprouter.Params.ByName
      beego.Controller.GetString web.Controller.GetString websocket.Conn.ReadMessage
      net.{Listen,Listener}.Accept {beego,web}.Controller.{GetStrings,Input,GetFile,Ctx.Input,Ctx.Request}
      fasthttp.RequestCtx.{QueryArgs,PostArgs,FormValue,FormFile,PostBody,Path,UserValue,Request}
      events.{APIGatewayProxyRequest,APIGatewayV2HTTPRequest}.{Body,Headers,Path,PathParameters,QueryStringParameters}
      iris.Context.{URLParam,Params,FormValue,PostValue,GetHeader,GetCookie} restful.Request.{PathParameter,QueryParameter,HeaderParameter}
      fiber.Ctx.{Path,OriginalURL,AllParams,GetReqHeaders,MultipartForm} echo.Context.{Cookies,ParamValues} chi.URLParamFromCtx
    bad: ["db.Query(r.URL.Query().Get(\"a\"))", "package a\nfunc f(c *gin.Context) { os.Open(c.Param(\"a\")) }\n"]
    good: [db.Query(r.Method)]
  - names: >
      gin.Context.{Bind,BindJSON,BindQuery,ShouldBind,ShouldBindJSON,ShouldBindQuery,ShouldBindUri}
      gin.Context.{BindUri,BindXML,BindHeader,BindWith,ShouldBindXML,ShouldBindHeader,ShouldBindWith,ShouldBindBodyWith} echo.Context.Bind
      fiber.Ctx.{BodyParser,QueryParser} net.Conn.Read
    into: 0
    bad: ["package a\nfunc f(c *gin.Context) { var in Input; c.BindJSON(&in); os.Open(in.Name) }\n"]
    good: ["package a\nfunc f(c *gin.Context) { var in Input; c.JSON(200, &in); os.Open(in.Name) }\n"]
  - names: os.{Args,Stdin} flag.{Arg,Args,String}
    kind: input
    bad: ["db.Query(\"select \" + os.Args[1])"]
    good: ["os.Open(os.Args[1])"]
  - names: fmt.{Scan,Scanln} flag.StringVar
    kind: input
    into: 0
    bad: ["var name string; fmt.Scan(&name); db.Query(name)"]
    good: ["var name string; fmt.Print(&name); db.Query(name)"]
  - names: "fmt.{Scanf,Fscan,Fscanln}"
    kind: input
    into: 1
    bad: ["var name string; fmt.Scanf(\"%s\", &name); db.Query(name)"]
    good: ["var name string; fmt.Printf(\"%s\", &name); db.Query(name)"]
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
    unless: {0: [context.*, "?ctx", "*.Context"], receiver: ["*.Prepare*", "*Stmt*"]}
    bad: ["db.Query(fmt.Sprintf(\"select a from b where c = '%s'\", data))"]
    good: ["db.Query(\"select a from b where c = ?\", data)"]
  - names: "*.{QueryContext,QueryRowContext,ExecContext,PrepareContext} {pgx,pgxpool}.*.{Query,QueryRow,Exec} sqlx.*.{Get,Select,QueryxContext,QueryRowxContext,NamedExecContext}"
    rule: sql-injection
    argument: 1
    unless: {receiver: ["*.Prepare*", "*Stmt*"]}
    bad: ["db.ExecContext(ctx, \"delete from a where b = \" + data)"]
    good: ["db.ExecContext(ctx, \"delete from a where b = $1\", data)"]
  - names: "{gorm.,?db}*.{Where,Or,Not,Having,Joins,Select,Table} squirrel.*.{Where,Having,OrderBy,GroupBy,From,Join,Columns,Suffix} gorm.*.{Pluck,Distinct} {xorm,bun,pg,dbr}.*.{Where,And,Or,Having,SQL,OrderBy,OrderExpr,NewRaw}"
    rule: sql-injection
    argument: 0
    when: {0: [<text>, string, "*.Context.*", "http.Request.*", "fiber.Ctx.*"]}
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
  - names: syscall.{Exec,ForkExec} os.StartProcess exec.Cmd.{Path,Args}= exec.{Command,CommandContext}.Path=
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

  - names: goja.{New,Runtime}.RunScript goja.Compile
    rule: code-injection
    argument: 1
    bad: ["goja.New().RunScript(\"a\", data)"]
    good: ["goja.New().RunScript(data, \"1\")"]
  - names: >
      otto.{New,Otto}.{Run,Eval} otto.Run goja.{New,Runtime}.RunString {lua,gopher}.{NewState,LState}.{DoString,LoadString,DoFile}
      interp.{New,Interpreter}.Eval
      expr.{Eval,Compile} govaluate.NewEvaluableExpression v8go.{NewContext,Context}.RunScript tengo.NewScript pongo2.FromString plugin.Open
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
      os.{Open,OpenFile,Create,ReadFile,WriteFile,Remove,RemoveAll,Mkdir,MkdirAll,ReadDir,Chmod,Chown,Stat,Lstat,Truncate,Rename}
      filepath.{Walk,WalkDir,Glob} template.{ParseFiles,New.ParseFiles} ioutil.{ReadFile,WriteFile,ReadDir}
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

  - names: "*.SignedString {echojwt,jwt,jwtware,middleware}.*.{SigningKey,Key}="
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
  - names: "jwt*.Parse"
    rule: jwt-unverified
    when: {1: "null"}
    bad: ["jwt.Parse(data, nil)"]
    good: ["jwt.Parse(data, keys)"]
  - names: "jwtauth.New jwt.WithKey"
    rule: jwt-hardcoded-secret
    argument: 1
    bad: ["jwtauth.New(\"HS256\", []byte(\"secret\"), nil)"]
    good: ["jwtauth.New(\"HS256\", key, nil)"]
  - names: "sqlx.*.{GetContext,SelectContext}"
    rule: sql-injection
    argument: 2
    unless: {receiver: ["*.Prepare*", "*Stmt*"]}
    bad: ["sqlx.Open().GetContext(ctx, &row, data)"]
    good: ["sqlx.Open().GetContext(ctx, &row, \"select ?\", data)"]
  - names: "gorm.*.{First,Last,Take,Find,Delete}"
    rule: sql-injection
    argument: 1
    when: {1: [<text>, string, "*.Context.*", "http.Request.*", "fiber.Ctx.*"]}
    bad: ["gorm.Open().First(&row, data)"]
    good: ["gorm.Open().First(&row, \"id = ?\", data)"]
  - names: "exec.Shell.Stdin="
    rule: command-injection
    argument: 0
    when: {0: ["strings.*", "bytes.*", "http.*"]}
    bad: ["c := exec.Command(\"sh\"); c.Stdin = strings.NewReader(data)"]
    good: ["c := exec.Command(\"sh\"); c.Stdin = os.Stdin"]
  - names: exec.Shell.Args= exec.ShellInput.Write
    rule: command-injection
    argument: 0
    bad: ['c := exec.Command("sh", "-c"); c.Args = append(c.Args, data)']
    good: ['c := exec.Command("ls"); c.Args = append(c.Args, data)']
  - names: io.WriteString fmt.{Fprint,Fprintln,Fprintf}
    rule: command-injection
    argument: 1+
    when: {0: exec.ShellInput}
    bad: ['in, _ := exec.Command("sh").StdinPipe(); io.WriteString(in, data)']
    good: ['in, _ := exec.Command("wc").StdinPipe(); io.WriteString(in, data)']

mentions:
  - names: jwt.{UnsafeAllowNoneSignatureType,SigningMethodNone}
    rule: jwt-unverified
    bad: [jwt.New(jwt.SigningMethodNone)]
    good: [jwt.New(jwt.SigningMethodHS256)]

sanitisers:
  - names: >
      len cap int int64 uint strconv.{Atoi,ParseInt,ParseUint,ParseFloat,ParseBool} uuid.{Parse,MustParse} net.ParseIP netip.ParseAddr
      strconv.{Itoa,FormatInt} time.Parse {sha256,sha1,md5}.Sum* *.Context
      type.{int,int32,int64,uint,uint32,uint64,float64,bool,time.Time,uuid.UUID,context.Context,http.ResponseWriter}
    bad: [db.Query("select " + strings.TrimSpace(data))]
    good: ["n, _ := strconv.Atoi(data); db.Query(fmt.Sprintf(\"select %v\", n))"]
  # Its texts are checked where they are given to the builder, and its values become placeholders.
  - names: squirrel.*.ToSql
    rules: sql-injection
    bad: ['q, _, _ := squirrel.Select("a").Where("b = " + data).ToSql(); db.Query(q)']
    good: ['q, values, _ := squirrel.Select("a").Where(squirrel.Eq{"b": data}).ToSql(); db.Query(q, values...)']
  # What a program prints is not what it was given.
  - names: exec.{Cmd,Command,CommandContext}.StdoutPipe
    bad: ["c := &exec.Cmd{Dir: data}; os.Stat(c.Dir)"]
    good: ["c := &exec.Cmd{Stdin: r.Body}; out, _ := c.StdoutPipe(); name, _ := io.ReadAll(out); os.Stat(string(name))"]
  # This can be undone.
  - names: hex.EncodeToString
    rules: [sql-injection, command-injection, code-injection, path-traversal]
    bad: ["b, _ := hex.DecodeString(hex.EncodeToString([]byte(data))); db.Query(string(b))"]
    good: ["db.Query(hex.EncodeToString([]byte(data)))"]
  - names: "strings.{Replace,ReplaceAll}"
    rules: command-injection
    when: {1: "'", 2: ["'*''", "'\"'\"'"]}
    bad: ['exec.Command("sh", "-c", strings.ReplaceAll(data, ";", ""))']
    good: ["exec.Command(\"sh\", \"-c\", \"ls '\" + strings.ReplaceAll(data, \"'\", `'\"'\"'`) + \"'\")"]
  - names: shellescape.Quote shellquote.Join url.QueryEscape
    rules: command-injection
    bad: ["exec.Command(\"sh\", \"-c\", strconv.Quote(data))"]
    good: ["exec.Command(\"sh\", \"-c\", \"ls \" + shellescape.Quote(data))"]
  - names: "{filepath,path}.{Base,Ext} securejoin.SecureJoin os.{Create,CreateTemp,OpenFile}.Name"
    rules: path-traversal
    bad: [os.Open(filepath.Clean(data))]
    good: [os.Open(filepath.Base(data))]
  - names: "{filepath,path}.Clean"
    rules: path-traversal
    when: {0: "/\x01"}
    bad: [os.Open(filepath.Clean("/srv/" + data))]
    good: [os.Open("/srv" + filepath.Clean("/" + data))]
  - names: "strings.{Replace,ReplaceAll}"
    rules: sql-injection
    when: {1: "'", 2: ["''", ""]}
    bad: ["db.Query(strings.ReplaceAll(data, \"a\", \"b\"))"]
    good: ["db.Query(strings.ReplaceAll(data, \"'\", \"''\"))"]
  - names: "*.ReplaceAllString"
    when: {receiver: ["[^a-z*", "[^0-9*", '[^\w*', '\W', '\W+', '\D', '\D+']}
    unless: {receiver: "*/*"}
    bad: ["db.Query(regexp.MustCompile(`[a-z]`).ReplaceAllString(data, \"\"))"]
    good: ["db.Query(regexp.MustCompile(`[^a-z]`).ReplaceAllString(data, \"\"))"]

checks:
  - names: "*.{MatchString,Match}"
    when: {receiver: ["^*$", "?*"]}
    unless: {receiver: [<open>, "*/*"]}
    bad: ["if regexp.MustCompile(`[a-z]`).MatchString(data) { db.Query(data) }"]
    good: ["if regexp.MustCompile(`^[a-z]+$`).MatchString(data) { db.Query(data) }"]
  # A pattern that lets a slash through says nothing of a path.
  - names: "*.{MatchString,Match}"
    rules: [sql-injection, command-injection, code-injection]
    when: {receiver: "^*/*$"}
    unless: {receiver: <open>}
    bad: ["if regexp.MustCompile(`^[a-z./]+$`).MatchString(data) { os.Open(data) }"]
    good: ["if regexp.MustCompile(`^[a-z./]+$`).MatchString(data) { db.Query(data) }"]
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
  - names: net.ParseIP unicode.{IsLetter,IsDigit}
    bad: ["if net.ParseIP(data) == nil { db.Query(data) }"]
    good: ["if net.ParseIP(data) != nil { db.Query(data) }"]
  - names: strconv.{Atoi,ParseInt,ParseUint} uuid.Parse
    bad: ["strconv.Atoi(data); db.Query(data)"]
    good: ["if _, err := strconv.Atoi(data); err != nil { return }; db.Query(data)"]
  - names: filepath.{IsLocal,Base} fs.ValidPath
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
  - names: "strings.HasPrefix"
    kind: "false"
    rules: path-traversal
    when: {0: <normalised>, 1: "..*"}
    bad: ["if !strings.HasPrefix(data, \"..\") { os.Open(data) }"]
    good: ["p := filepath.Join(\"/srv\", data); rest, _ := filepath.Rel(\"/srv\", p); if !strings.HasPrefix(rest, \"..\") { os.Open(p) }"]
  - names: "strings.EqualFold"
    when: {1: <trusted>}
    bad: ["if !strings.EqualFold(data, \"asc\") { db.Query(data) }"]
    good: ["if strings.EqualFold(data, \"asc\") { db.Query(data) }"]
  - names: "strings.ContainsAny"
    kind: "false"
    rules: path-traversal
    when: {1: "*/*"}
    bad: ["if !strings.ContainsAny(data, \"a\") { os.Open(data) }"]
    good: ["if !strings.ContainsAny(data, \"/\") { os.Open(data) }"]
  - names: strings.ContainsAny
    kind: "false"
    rules: command-injection
    when: {1: ["*;*|*$*`*", "*;*|*`*$*", "*|*;*$*`*"]}
    bad: ['if !strings.ContainsAny(data, ";") { exec.Command("sh", "-c", "ls " + data) }']
    good: ['if !strings.ContainsAny(data, ";&|$`<>()\n") { exec.Command("sh", "-c", "ls " + data) }']

models:
  - {kind: keep, names: "string regexp.MustCompile template.Must sqlx.{In,Named} {sqlx.,?db,?tx}*.Rebind"}
  - {kind: keep, argument: receiver, names: "*.{String,Bytes}", unless: {0: <any>}}
  - {kind: keep, argument: 1, names: filepath.Rel}
  - {kind: normalise, names: "{filepath,path}.{Join,Clean,Abs,EvalSymlinks}"}
  - {kind: concat, names: "fmt.Sprint bytes.NewBufferString"}
  - {kind: printf, names: fmt.Sprintf}
  - {kind: printf, argument: 1, into: 0, names: fmt.Fprintf}
  - {kind: join, argument: 0, names: strings.Join}
  - {kind: append, argument: 0, names: append}
  - {kind: append, names: "*.{WriteString,Write,WriteRune,WriteByte}"}
  - {kind: mix, into: 0, names: "io.WriteString fmt.{Fprint,Fprintln}", when: {0: ["bytes.*", strings.Builder]}}
  - {kind: clear, names: "strings.Builder.Reset bytes.{Buffer,NewBufferString}.Reset"}
  - {kind: slice, names: "*.slice"}
  - {kind: split, argument: 0, names: "strings.{Split,Fields}"}
  - {kind: fold, argument: 0, names: "len strings.{Contains,HasPrefix,HasSuffix,Index,ToUpper,ToLower}"}
  - {kind: decode, names: "url.{QueryUnescape,PathUnescape} hex.DecodeString"}
  - {kind: put, names: "url.Values.Set http.Header.Set sync.Map.Store"}
  - {kind: get, names: "url.Values.Get http.Header.Get sync.Map.Load"}
  - {kind: remove, argument: 0, names: delete}
  - {kind: mix, into: 0, names: "template.*.{Execute,ExecuteTemplate}", when: {0: ["bytes.*", "strings.Builder"]}}
  - {kind: mix, into: 2, names: fmt.Sscanf}
  - {kind: mix, into: 1, names: fmt.Sscan}
  - {kind: mix, into: 0, names: "*.{Decode,Read}"}
  - {kind: mix, into: 1, names: "*.Unmarshal io.ReadFull render.{DecodeJSON,Decode,Bind}"}
  - {kind: mix, into: 0, names: "io.Copy copy"}
  - {kind: absorb, names: "bytes.*.ReadFrom {url.Values,http.Header}.Add sync.Map.LoadOrStore *.{PushBack,PushFront}"}
  - {kind: error, names: "errors.New fmt.Errorf"}
  - {kind: stop, names: "panic os.Exit log.{Fatal,Fatalf,Fatalln}"}
