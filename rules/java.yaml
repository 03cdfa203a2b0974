# A class goes by its own name, without its package's.
version: 1
languages: java
example: |
  class Example {
      void handle(HttpServletRequest request, Statement statement, Connection connection) throws Exception {
          String data = request.getParameter("x");
          CODE
      }
  }

aliases:
  - {names: "HttpServletRequest ServletRequest HttpServletRequestWrapper MultipartHttpServletRequest WebRequest", becomes: HttpServletRequest}
  - {names: Yaml, when: {0: "*Safe*"}, becomes: Yaml.safe}

sources:
  - names: >
      {HttpServletRequest,*.getRequest}.{getParameter, getParameterValues, getParameterMap, getParameterNames, getHeader, getHeaders,
      getHeaderNames, getCookies, getQueryString, getRequestURI, getRequestURL, getPathInfo, getInputStream, getReader, getPart, getParts,
      getServletPath, getPathTranslated, getContentType, getRequestedSessionId}
      MultipartFile.{getOriginalFilename,getInputStream,getBytes} {Socket,*.accept}.getInputStream
      HttpExchange.{getRequestURI,getRequestBody,getRequestHeaders} UriInfo.{getQueryParameters,getPathParameters}
      {Context,RoutingContext,ServerRequest,Request}.{queryParam,queryParams,pathParam,formParam,params,body,getBodyAsString}
      *.request.getParam
    bad: ["statement.execute(request.getHeader(\"a\"));"]
    good: ["statement.execute(request.getMethod());"]
  - names: >
      @{RequestParam, PathVariable, RequestBody, RequestHeader, CookieValue, ModelAttribute, RequestPart, MatrixVariable, QueryParam,
      PathParam, FormParam, HeaderParam, CookieParam, QueryValue, Body} @{Request,Get,Post,Put,Patch,Delete}Mapping
    bad: ["class A { void f(@RequestParam String name) { new FileReader(name); } }\n"]
    good: ["class A { @GetMapping void f(@PathVariable long id, Principal who) { new FileReader(id + who.getName()); } }\n"]
  - names: "{DatagramSocket,DatagramChannel,MulticastSocket}.receive {SocketChannel,AsynchronousSocketChannel}.read"
    into: 0
    bad: ["var packet = new DatagramPacket(bytes, 9); new DatagramSocket().receive(packet); statement.execute(new String(packet.getData()));"]
    good: ["var packet = new DatagramPacket(bytes, 9); new DatagramSocket().send(packet); statement.execute(new String(packet.getData()));"]
  - names: System.in System.console
    kind: input
    bad: ["statement.execute(new Scanner(System.in).nextLine());"]
    good: ["statement.execute(\"select \" + new Scanner(System.in).nextInt());"]
  - names: >
      System.{getenv,getProperty} Properties.getProperty ResultSet.getString {FileInputStream,FileReader}
      Files.{readString,readAllLines,readAllBytes,lines,newBufferedReader,newInputStream}
      {URLConnection,HttpURLConnection}.getInputStream URL.openStream
    kind: environment
    bad: ["Runtime.getRuntime().exec(\"ls \" + System.getenv(\"A\"));"]
    good: ["new FileReader(System.getenv(\"A\"));"]

sinks:
  - names: >
      *{Statement,stmt}.{execute,executeQuery,executeUpdate,executeLargeUpdate,addBatch}
      *.{prepareStatement, prepareCall, nativeSQL, createNativeQuery, createSQLQuery, createSelectionQuery, createMutationQuery, executeQuery, executeUpdate, queryForObject,
      queryForList, queryForMap, queryForRowSet, queryForLong, queryForInt, queryForStream, batchUpdate, rawQuery, execSQL}
      *{Jdbc,QueryRunner}*.{query,update,execute,sql} *{EntityManager,Session,Handle,?em}*.{createQuery,createUpdate}
      Restrictions.sqlRestriction DSLContext.{fetch,execute,resultQuery}
    rule: sql-injection
    argument: 0
    unless: {0: "Criteria*"}
    bad: ["connection.prepareStatement(\"select a from b where c = '\" + data + \"'\");", "jdbcTemplate.update(data);"]
    good:
      - connection.prepareStatement("select a from b where c = ?").setString(1, data);
      - jdbcTemplate.update("update a set b = ?", data);
  - names: "*.{execute,update,prepare,select} *{sql,query}*"
    rule: sql-injection
    kind: sql
    argument: 0
    bad: ["store.runQuery(String.format(\"select a from b where c = %s\", data));"]
    good: ["pool.execute(data);"]

  - names: "*Runtime.exec ProcessBuilder ProcessBuilder*.command CommandLine.parse ChannelExec.setCommand"
    rule: command-injection
    kind: arguments
    argument: 0+
    unless: {1: <any>}
    bad: ["Runtime.getRuntime().exec(\"ls \" + data);", "new ProcessBuilder(List.of(\"sh\", \"-c\", data));"]
    good: ["Runtime.getRuntime().exec(new String[] {\"ls\", data});"]
  - names: ProcessBuilder ProcessBuilder*.command
    rule: command-injection
    kind: arguments
    argument: 0+
    when: {1: <any>}
    bad: ["new ProcessBuilder(\"cmd.exe\", \"/c\", \"dir \" + data);"]
    good: ["new ProcessBuilder(\"ls\", data);"]
  - names: "*Runtime.exec"
    rule: command-injection
    kind: arguments
    argument: 0
    when: {1: <any>}
    bad: ["Runtime.getRuntime().exec(\"ls \" + data, null);"]
    good: ["Runtime.getRuntime().exec(new String[] {\"ls\", data}, null);"]
  # Whoever writes a whole entry of the environment can name a library to load.
  - names: "*Runtime.exec"
    rule: command-injection
    argument: 1
    unless: {1: "*=*"}
    bad: ["Runtime.getRuntime().exec(\"ls\", new String[] {data});"]
    good: ["Runtime.getRuntime().exec(\"ls\", new String[] {\"NAME=\" + data});"]

  - names: >
      *{ScriptEngine,getEngineByName,Interpreter}.eval GroovyShell.{evaluate,parse} Eval.me GroovyClassLoader.parseClass
      *.{parseExpression,parseRaw} Ognl.getValue MVEL.{eval,compileExpression} *Jexl*.{createExpression,createScript} ELProcessor.eval
      Compilable.compile Ognl.parseExpression {Python,}Interpreter.exec JShell*.eval ScriptingContainer.runScriptlet
      AviatorEvaluator.{execute,compile} {Expression,Script}Evaluator.cook ExpressRunner.execute
    rule: code-injection
    argument: 0
    bad: ["new ScriptEngineManager().getEngineByName(\"js\").eval(data);", "new SpelExpressionParser().parseExpression(data);"]
    good: ["new SpelExpressionParser().parseExpression(\"a\").getValue(data);"]

  - names: "Context*.{eval,evaluateString,compileString} *.{createValueExpression,createMethodExpression}"
    rule: code-injection
    argument: 1
    bad: ["Context.create().eval(\"js\", data);"]
    good: ["Context.create().eval(data, \"1\");"]

  - names: "{ObjectInputStream,ObjectInput,XMLDecoder,HessianInput,Hessian2Input}.{readObject,readUnshared}"
    rule: insecure-deserialization
    argument: receiver
    bad: ["new ObjectInputStream(request.getInputStream()).readObject();"]
    good: ["new ValidatingObjectInputStream(request.getInputStream()).readObject();"]
  - names: "SerializationUtils.deserialize XStream.fromXML Yaml.{load,loadAll} Kryo.readClassAndObject"
    rule: insecure-deserialization
    argument: 0
    bad: ["new Yaml().load(data);"]
    good: ["Yaml yaml = new Yaml(new SafeConstructor()); yaml.load(data);", "new ObjectMapper().readValue(data, A.class);"]
  - names: "*.{enableDefaultTyping,setAutoTypeSupport}"
    rule: unsafe-loader
    unless: {0: "false"}
    bad: ["new ObjectMapper().enableDefaultTyping();"]
    good: ["new ObjectMapper().disableDefaultTyping();"]

  - names: >
      FileInputStream FileOutputStream FileReader FileWriter RandomAccessFile ZipFile FileSystemResource UrlResource *.transferTo
      FileChannel.open PathResource
      Files.{readAllBytes, readString, readAllLines, lines, write, writeString, newInputStream, newOutputStream, newBufferedReader,
      newBufferedWriter, delete, deleteIfExists, createFile, createDirectory, createDirectories, list, walk}
      FileUtils.{readFileToString,readFileToByteArray,writeStringToFile,writeByteArrayToFile,forceDelete,deleteDirectory,
      readLines,openInputStream,openOutputStream,deleteQuietly,write}
    rule: path-traversal
    argument: 0
    bad: ["new FileInputStream(new File(\"/srv\", data));", "Files.readString(Paths.get(\"/srv\").resolve(data));"]
    good: ["Files.writeString(Paths.get(\"/srv/a\"), data);"]
  - names: Files.{copy,move} FileUtils.{copyFile,moveFile}
    rule: path-traversal
    argument: [0, 1]
    unless: {0: "*InputStream"}
    bad: ["Files.move(source, Paths.get(data));"]
    good: ["Files.copy(request.getInputStream(), Paths.get(\"/srv/a\"));"]
  - names: Files.copy FileUtils.copyInputStreamToFile
    rule: path-traversal
    argument: 1
    bad: ["Files.copy(request.getInputStream(), Paths.get(data));"]
    good: ["Files.copy(request.getInputStream(), target);"]
  - names: File.{delete,exists,createNewFile,mkdir,mkdirs,list,listFiles,renameTo}
    rule: path-traversal
    argument: receiver
    bad: ["new File(data).delete();"]
    good: ["new File(data).getName();"]

  - names: "Algorithm.{HMAC256,HMAC384,HMAC512} Keys.hmacShaKeyFor {Jwt*,*.parser*}.{setSigningKey,verifyWith} NimbusJwtDecoder.withSecretKey MACSigner MACVerifier"
    rule: jwt-hardcoded-secret
    argument: 0
    bad: ["Algorithm.HMAC256(\"secret\");", "Keys.hmacShaKeyFor(\"secret\".getBytes());"]
    good: ["Algorithm.HMAC256(System.getenv(\"KEY\"));"]
  - names: "*.signWith"
    rule: jwt-hardcoded-secret
    argument: [0, 1]
    bad: ["Jwts.builder().signWith(SignatureAlgorithm.HS256, \"secret\");"]
    good: ["Jwts.builder().signWith(SignatureAlgorithm.HS256, key);"]
  - names: "*.{parseClaimsJwt,parsePlaintextJwt,parseUnsecuredClaims,setSkipSignatureVerification} Jwts.parser*.{parse,unsecured} Algorithm.none"
    rule: jwt-unverified
    bad: ["Jwts.parser().parseClaimsJwt(data);"]
    good: ["Jwts.parser().setSigningKey(key).parseClaimsJws(data);"]
  - names: JWT.decode
    rule: jwt-unverified-request
    argument: 0
    bad: ["JWT.decode(data);"]
    good: ["JWT.require(algorithm).build().verify(data); JWT.decode(data);"]

  - names: DriverManager.getConnection
    rule: hardcoded-password
    argument: 2
    bad: ["DriverManager.getConnection(url, \"app\", \"tr0ub4dor\");"]
    good: ["DriverManager.getConnection(url, \"app\", System.getenv(\"A\"));"]
  - names: PasswordAuthentication UsernamePasswordCredentials BasicAWSCredentials KerberosKey
    rule: hardcoded-password
    argument: 1
    bad: ["new PasswordAuthentication(\"app\", \"tr0ub4dor\".toCharArray());"]
    good: ["new PasswordAuthentication(\"app\", console.readPassword());"]

  - names: define.checkServerTrusted
    rule: tls-unverified
    when: {1: empty}
    bad: ["new X509TrustManager() { public void checkServerTrusted(X509Certificate[] chain, String type) {} };"]
    good: ["new X509TrustManager() { public void checkServerTrusted(X509Certificate[] c, String t) { inner.checkServerTrusted(c, t); } };"]
  - names: define.{verify,isTrusted}
    rule: tls-unverified
    when: {0: "true", receiver: [HostnameVerifier, X509HostnameVerifier, TrustStrategy]}
    bad: ["new HostnameVerifier() { public boolean verify(String host, SSLSession session) { return true; } };"]
    good: ["new HostnameVerifier() { public boolean verify(String host, SSLSession s) { return host.equals(\"a.test\"); } };"]
  - names: "*.{setHostnameVerifier,setDefaultHostnameVerifier,setSSLHostnameVerifier,hostnameVerifier,loadTrustMaterial}"
    rule: tls-unverified
    when: {"-1": "true"}
    bad: ["client.hostnameVerifier((host, session) -> true);"]
    good: ["client.hostnameVerifier((host, session) -> host.equals(\"a.test\"));"]
  - names: "NoopHostnameVerifier AllowAllHostnameVerifier TrustAllStrategy TrustSelfSignedStrategy"
    rule: tls-unverified
    bad: ["new NoopHostnameVerifier();"]
    good: ["new DefaultHostnameVerifier();"]
  - names: "*.setProperty"
    rule: tls-unverified
    when: {0: "*.disableHostnameVerification", 1: "true"}
    bad: ["System.setProperty(\"jdk.internal.httpclient.disableHostnameVerification\", \"true\");"]
    good: ["System.setProperty(\"jdk.internal.httpclient.disableHostnameVerification\", \"false\");"]
  - names: "Velocity*.evaluate"
    rule: code-injection
    argument: 3
    bad: ["Velocity.evaluate(context, out, \"a\", data);"]
    good: ["Velocity.evaluate(context, out, data, \"$a\");"]
  - names: "Template"
    rule: code-injection
    argument: 1
    when: {2: <any>}
    unless: {1: <trusted>}
    bad: ["new Template(\"a\", new StringReader(data), settings);"]
    good: ["new Template(data, new StringReader(\"a\"), settings);"]
  - names: Scanner ImageIO.read
    rule: path-traversal
    argument: 0
    when: {0: [File, Path, Paths.get, Path.of, "*/*"]}
    bad: ["new Scanner(new File(data));"]
    good: ["new Scanner(data);"]
  - names: PrintWriter PrintStream
    rule: path-traversal
    argument: 0
    when: {0: [File, String, <text>]}
    bad: ["new PrintWriter(new File(data));"]
    good: ["new PrintWriter(socket.getOutputStream());"]

mentions:
  - names: >
      {NoopHostnameVerifier,TrustAllStrategy,InsecureTrustManagerFactory}.INSTANCE *.ALLOW_ALL_HOSTNAME_VERIFIER
    rule: tls-unverified
    bad: ["builder.setSSLHostnameVerifier(NoopHostnameVerifier.INSTANCE);"]
    good: ["builder.setSSLHostnameVerifier(new DefaultHostnameVerifier());"]

sanitisers:
  - names: >
      {Integer,Long,Short,Double,Float,Boolean}.{parseInt,parseLong,parseShort,parseDouble,parseFloat,parseBoolean,valueOf} UUID.fromString
      *.{length,size,hashCode,nextInt,nextLong,digest,ordinal,isEmpty,isBlank,getSize,asInt,asLong,getInt,getLong} {LocalDate,LocalDateTime,Instant}.parse BigDecimal BigInteger DigestUtils.*
      type.{int, long, short, double, float, boolean, Integer, Long, Double, Boolean, BigDecimal, BigInteger, UUID, LocalDate, LocalDateTime,
      Date, Model, Principal, Authentication, HttpSession, HttpServletRequest, HttpServletResponse, Connection, Pageable}
      @{AuthenticationPrincipal,Value,RequestAttribute,SessionAttribute}
    bad: ["statement.execute(\"select \" + data.trim());"]
    good: ["statement.execute(\"select \" + Integer.parseInt(data));"]
  - names: "*{Repository,Repo}.{find,get}*"
    bad: ["new FileReader(finder.tidy(data).getPath());"]
    good: ["new FileReader(reportRepository.findByName(data).getPath());"]
  - names: "*.{formatHex,encodeHexString,printHexBinary}"
    rules: [sql-injection, command-injection, code-injection, path-traversal]
    bad: ["statement.execute(new String(Hex.decodeHex(Hex.encodeHexString(data.getBytes()))));"]
    good: ["statement.execute(Hex.encodeHexString(data.getBytes()));"]
  - names: "*.encodeForOS"
    rules: command-injection
    bad: ["Runtime.getRuntime().exec(\"ls \" + ESAPI.encoder().encodeForHTML(data));"]
    good: ["Runtime.getRuntime().exec(\"ls \" + ESAPI.encoder().encodeForOS(codec, data));"]
  - names: FilenameUtils.{getName,getBaseName,getExtension} {File.getName,*.getFileName}
    rules: path-traversal
    bad: ["new FileReader(new File(data).getPath());"]
    good: ["new FileReader(new File(data).getName());"]

checks:
  - names: "*.matches"
    argument: receiver
    unless: {0: <open>, receiver: Pattern}
    bad: ["if (data.matches(\".+\")) statement.execute(data);"]
    good: ["if (data.matches(\"[a-z]+\")) statement.execute(data);", "if (NAME.matcher(data).matches()) statement.execute(data);"]
  - names: Pattern.matches
    argument: 1
    unless: {0: <open>}
    bad: ["if (!Pattern.matches(\"[a-z]+\", data)) statement.execute(data);"]
    good: ["if (Pattern.matches(\"[a-z]+\", data)) statement.execute(data);"]
  - names: StringUtils.{isNumeric,isAlphanumeric,isAlpha} Character.{isLetter,isDigit,isLetterOrDigit}
    bad: ["if (StringUtils.isNotEmpty(data)) statement.execute(data);"]
    good: ["if (StringUtils.isNumeric(data)) statement.execute(data);"]
  - names: Integer.parseInt Long.parseLong UUID.fromString
    kind: throws
    bad: ["String.valueOf(data); statement.execute(data);"]
    good: ["Integer.parseInt(data); statement.execute(data);"]
  - names: "*.verify"
    kind: throws
    rules: jwt-unverified-request
    bad: ["log(data); JWT.decode(data);"]
    good: ["verifier.verify(data); JWT.decode(data);"]
  - names: "*.equalsIgnoreCase"
    when: {receiver: <trusted>}
    bad: ["if (!\"asc\".equalsIgnoreCase(data)) statement.execute(data);"]
    good: ["if (\"asc\".equalsIgnoreCase(data)) statement.execute(data);"]
  - names: "*.equalsIgnoreCase"
    argument: receiver
    when: {0: <trusted>}
    bad: ["if (!data.equalsIgnoreCase(\"asc\")) statement.execute(data);"]
    good: ["if (data.equalsIgnoreCase(\"asc\")) statement.execute(data);"]
  - names: "*.setObjectInputFilter"
    kind: throws
    argument: receiver
    rules: insecure-deserialization
    bad: ["var in = new ObjectInputStream(request.getInputStream()); in.readObject();"]
    good: ["var in = new ObjectInputStream(request.getInputStream()); in.setObjectInputFilter(only); in.readObject();"]
  - names: "*.matcher"
    when: {receiver: "^*$"}
    unless: {receiver: <open>}
    bad: ["if (Pattern.compile(\"[a-z]\").matcher(data).find()) statement.execute(data);"]
    good: ["if (Pattern.compile(\"^[a-z]+$\").matcher(data).find()) statement.execute(data);"]

models:
  - {kind: keep, names: "String String.valueOf SecretKeySpec Objects.requireNonNull Pattern.compile Collections.unmodifiableList"}
  - {kind: keep, names: "Optional.{of,ofNullable} Arrays.stream"}
  - {kind: keep, names: "{Decoders.BASE64,Base64.getDecoder,Base64.getEncoder}.{decode,encode,encodeToString} *.matcher"}
  - {kind: keep, argument: receiver, names: "*.{toString,toCharArray,toPath,toFile,iterator,stream,toList,find}", unless: {0: <any>}}
  - {kind: keep, argument: receiver, names: "*.{getBytes,toArray,orElseThrow}"}
  - {kind: keep, argument: 1, names: "System.getProperty System.getenv.getOrDefault"}
  - {kind: normalise, names: "*.{normalize,getCanonicalPath,getCanonicalFile,toRealPath}"}
  - {kind: concat, names: "StringBuilder StringBuffer StringWriter"}
  - {kind: concat, argument: receiver, names: "*.concat"}
  # A template with marks in it.
  - {kind: concat, argument: receiver, names: "*.{replace,replaceAll,replaceFirst}", when: {receiver: ["*%s*", "*{*}*", "*'?'*"]}}
  - {kind: path, names: "File Paths.get Path.of"}
  - {kind: printf, names: String.format}
  - {kind: printf, argument: receiver, names: "*.formatted"}
  - {kind: format, names: MessageFormat.format}
  - {kind: join, argument: 1+, names: String.join, when: {1: <any>}}
  - {kind: list, argument: 0, names: "ArrayList LinkedList Vector Stack ArrayDeque HashSet TreeSet"}
  - {kind: list, names: "Arrays.asList List.of Set.of"}
  - {kind: record, names: "HashMap LinkedHashMap TreeMap Hashtable ConcurrentHashMap Properties"}
  - {kind: absorb, names: "*.add", when: {1: <any>}}
  - {kind: append, names: "*.{append,add,push,offer,addLast,addElement}"}
  - {kind: absorb, names: "*.{addAll,putAll,insert,addFirst,offerFirst,offerLast,insertElementAt} *{Queue,Deque}.put*"}
  - {kind: absorb, names: "*Map.merge Properties.{load,loadFromXML} Formatter.format"}
  - {kind: absorb, names: "{StringBuilder,StringBuffer}*.replace"}
  - {kind: absorb, argument: 0, names: Collections.addAll}
  - {kind: put, names: "*.{put,set,putIfAbsent,setProperty,setAttribute} *Map.replace"}
  - {kind: absorb, names: "*.set*", unless: {receiver: ["*Statement", "*Query", "Jwt*"]}}
  - {kind: get, names: "*.{get,getOrDefault,charAt,getAttribute,elementAt} Properties.getProperty"}
  - {kind: remove, names: "*.remove"}
  - {kind: each, names: "*.{forEach,map,flatMap,ifPresent}"}
  - {kind: then, names: "*.{supplyAsync,thenApply} *Executor*.submit"}
  - {kind: append, names: "{StringWriter,ByteArrayOutputStream}.write", unless: {1: <any>}}
  - {kind: absorb, names: "{StringWriter,ByteArrayOutputStream}.write"}
  - {kind: absorb, names: "*{Writer,OutputStream,ObjectOutput,PrintStream}.{write*,print*,format}", unless: {receiver: "*.get*"}}
  - {kind: absorb, names: "{Byte,Char}Buffer*.put*"}
  - {kind: absorb, argument: 0, names: "Collections.{reverse,shuffle,sort,swap,rotate,fill,copy} Arrays.{fill,sort}"}
  - {kind: decode, names: "*.{parseHex,decodeHex,parseHexBinary}"}
  - {kind: mix, into: 2, names: "*.getChars"}
  - {kind: equals, names: "*.equals"}
  - {kind: contains, names: "*.contains"}
  - {kind: mix, into: 0, names: "*.{read,readFully}"}
  - {kind: mix, into: 1, names: "IOUtils.copy StreamUtils.copy"}
  - {kind: mix, into: 2, names: System.arraycopy}
  - {kind: stop, names: System.exit}
