# Credentials that are written into text files. docs/credentials.md describes an entry.
# The tests expand {random:N}, {upper:N}, {hex:N} and {digits:N} in the examples. An example is the text of
# app.py, unless it starts with "PATH => ".
version: 1
credentials:
  - kind: private key
    check: key
    severity: critical
    keywords: ['-----BEGIN']
    pattern: |
      (?x) -----BEGIN[ A-Z0-9]{0,20}PRIVATE\ KEY(?:\ BLOCK)?-----
      (?: [\s"'`+,;#*]{1,80}+ | \\{1,2}[nr] | (?:Proc-Type|DEK-Info|Version|Comment):[^\n\\]{0,100}+ ){0,12}+
      (?<secret> [A-Za-z0-9+/]{40,8000}+ (?!\s?\.\.\.) [^-]{0,8000} (?<=[\w+/=]) )
    bad:
      - "id_rsa => -----BEGIN RSA PRIVATE KEY-----\n{random:64}\n{random:64}\n-----END RSA PRIVATE KEY-----"
      - 'account.json => {"private_key": "-----BEGIN PRIVATE KEY-----\n{random:64}\n{random:64}\n"}'
      - "a.pem => -----BEGIN EC PRIVATE KEY-----\nProc-Type: 4,ENCRYPTED\n\n{random:64}"
    good:
      - 'header = "-----BEGIN PRIVATE KEY-----"'
      - "-----BEGIN PRIVATE KEY-----\n{random:48}...\n-----END PRIVATE KEY-----"
      - "-----BEGIN PUBLIC KEY-----\n{random:64}"

  - kind: AWS access key ID
    keywords: [AKIA, ASIA]
    pattern: 'A[KS]IA[A-Z0-9]{16}\b'
    bad: ['AKIA{upper:16}']
    good: ['AKIAIOSFODNN7EXAMPLE', 'blob{random:8}AKIA{upper:16}']

  - kind: Google API key
    keywords: [AIza]
    pattern: 'AIza[\w-]{35}(?![\w-])'
    bad: ['AIza{random:35}']
    good: ['AIza{random:12}']

  - kind: Google OAuth secret or token
    keywords: [GOCSPX-, ya29.]
    pattern: 'GOCSPX-[\w-]{28}|ya29\.[\w.-]{50,2000}'
    bad: ['GOCSPX-{random:28}', 'ya29.{random:90}']
    good: ['ya29.token']

  - kind: Azure shared key
    severity: critical
    keywords: ['AccountKey=', 'SharedAccessKey=']
    pattern: '\w+=(?!Eby8vdM0)(?<secret>[A-Za-z0-9+/]{43,86}+={1,2})'
    bad: ['AccountName=a;AccountKey={random:86}==']
    good: ['AccountKey=<key>', 'AccountKey=Eby8vdM0{random:78}==']

  - kind: DigitalOcean token
    severity: critical
    keywords: [dop_v1_, doo_v1_, dor_v1_]
    pattern: 'do[por]_v1_[0-9a-f]{64}'
    bad: ['dop_v1_{hex:64}']
    good: ['dop_v1_token']

  - kind: Cloudflare token
    keywords: [cfk_, cfut_, cfat_]
    pattern: 'cf(?:k|ut|at)_[A-Za-z0-9]{40,64}'
    bad: ['cfut_{random:48}']
    good: ['cfut_token']

  - kind: Vault token
    severity: critical
    keywords: [hvs., hvb.]
    pattern: 'hv[sb]\.(?=[\w-]{0,90}\d)[\w-]{24,512}'
    bad: ['hvs.{random:90}']
    good: ['hvs.read_all_the_secrets_of_a_mount()']

  - kind: Doppler token
    keywords: [dp.ct., dp.pt., dp.st., dp.sa.]
    pattern: 'dp\.\w\w\.(?:[\w-]{2,35}\.)?[A-Za-z0-9]{40,44}'
    bad: ['dp.st.dev.{random:42}']
    good: ['dp.st.dev']

  - kind: Databricks token
    keywords: [dapi]
    pattern: 'dapi[0-9a-f]{32}\b'
    bad: ['dapi{hex:32}']
    good: ['dapi{hex:8}']

  - kind: Supabase token
    keywords: [sbp_, sb_secret_]
    pattern: 'sbp_[0-9a-f]{40}|sb_secret_[\w-]{30,64}'
    bad: ['sbp_{hex:40}']
    good: ['sb_publishable_{random:31}']

  - kind: Grafana token
    keywords: [glsa_, glc_]
    pattern: 'glsa_\w{41}|glc_ey[A-Za-z0-9+/]{32,400}'
    bad: ['glsa_{random:32}_{hex:8}']
    good: ['glsa_token']

  - kind: GitHub token
    severity: critical
    keywords: [ghp_, gho_, ghu_, ghs_, ghr_, github_pat_]
    pattern: 'gh[pousr]_[A-Za-z0-9]{30,255}|github_pat_[A-Za-z0-9]{22}_\w{40,200}'
    bad: ['token = "ghp_{random:36}"', '# github_pat_{random:22}_{random:59}', '"first\nghs_{random:36}"']
    good: ['ghp_xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx', 'ghp_000000000000000000000000000000000000']

  - kind: GitLab token
    severity: critical
    keywords: [glpat-, gldt-, glrt-, glptt-, gloas-]
    pattern: 'gl[a-z]{2,3}-[\w-]{20,255}'
    bad: ['glpat-{random:20}']
    good: ['glpat-your-access-token-here']

  - kind: Atlassian token
    keywords: [ATATT3, ATCTT3]
    pattern: 'AT[AC]TT3[\w=-]{100,400}'
    bad: ['ATATT3{random:186}']
    good: ['ATATT3...']

  - kind: Anthropic API key
    severity: critical
    keywords: [sk-ant-]
    pattern: 'sk-ant-[a-z]{3,5}\d\d-[\w-]{32,255}'
    bad: ['sk-ant-api03-{random:93}AA']
    good: ['sk-ant-api03-...']

  - kind: OpenAI API key
    severity: critical
    keywords: [sk-]
    pattern: '(?<!-)sk-(?:(?:proj|svcacct|admin)-[\w-]{32,255}|[A-Za-z0-9]{32,64}\b)'
    bad: ['sk-proj-{random:120}', 'sk-{random:48}']
    good: ['task-{hex:32}', 'sk-folding-cube-with-a-long-class-name']

  - kind: OpenRouter API key
    keywords: [sk-or-v1-]
    pattern: 'sk-or-v1-[0-9a-f]{64}'
    bad: ['sk-or-v1-{hex:64}']
    good: ['sk-or-v1-key']

  - kind: Hugging Face token
    keywords: [hf_]
    pattern: 'hf_(?=[a-z0-9]{0,30}[A-Z])[A-Za-z0-9]{34,40}\b'
    bad: ['hf_{random:34}']
    good: ['hf_hub_download(name)']

  - kind: Groq API key
    keywords: [gsk_]
    pattern: 'gsk_[A-Za-z0-9]{48,56}\b'
    bad: ['gsk_{random:52}']
    good: ['gsk_render_node']

  - kind: xAI API key
    keywords: [xai-]
    pattern: 'xai-[A-Za-z0-9]{80}'
    bad: ['xai-{random:80}']
    good: ['xai-client']

  - kind: Perplexity API key
    keywords: [pplx-]
    pattern: 'pplx-[A-Za-z0-9]{48}'
    bad: ['pplx-{random:48}']
    good: ['pplx-7b-online']

  - kind: Replicate token
    keywords: [r8_]
    pattern: 'r8_[A-Za-z0-9]{37}\b'
    bad: ['r8_{random:37}']
    good: ['r8_unorm']

  - kind: Stripe live key
    severity: critical
    keywords: [sk_live_, rk_live_]
    pattern: '[sr]k_live_[A-Za-z0-9]{16,255}'
    bad: ['stripe.api_key = "sk_live_{random:24}"']
    good: ['pk_live_{random:24}']

  - kind: Stripe test key
    keywords: [sk_test_, rk_test_]
    pattern: '[sr]k_test_(?!4eC39HqL|BQokikJO)[A-Za-z0-9]{16,255}'
    bad: ['sk_test_{random:24}']
    good: ['sk_test_4eC39HqL{random:16}']

  - kind: webhook signing secret
    keywords: [whsec_]
    pattern: 'whsec_[A-Za-z0-9+/]{24,100}'
    bad: ['whsec_{random:32}']
    good: ['whsec_...']

  - kind: Square token
    severity: critical
    keywords: [sq0atp-, sq0csp-]
    pattern: 'sq0(?:atp|csp)-[\w-]{22,43}'
    bad: ['sq0csp-{random:43}']
    good: ['sq0idp-{random:22}']

  - kind: Shopify token
    keywords: [shpat_, shpca_, shppa_, shpss_]
    pattern: 'shp[a-z]{2}_[0-9a-fA-F]{32}'
    bad: ['shpat_{hex:32}']
    good: ['shpat_token']

  - kind: Slack token
    keywords: [xox, xapp-]
    pattern: '(?:xox[abeprs]|xapp)-\d{1,14}-[A-Za-z0-9-]{16,255}'
    bad: ['xoxb-{digits:12}-{digits:13}-{random:24}']
    good: ['xoxb-your-bot-token']

  - kind: Slack webhook
    keywords: ['/services/T']
    pattern: '/services/T[A-Z0-9]{8,12}/B[A-Z0-9]{8,12}/(?<secret>[A-Za-z0-9]{24})'
    bad: ['https://chat.test/services/T{upper:9}/B{upper:9}/{random:24}']
    good: ['https://chat.test/services/T00000000/B00000000/XXXXXXXXXXXXXXXXXXXXXXXX']

  - kind: Discord webhook
    keywords: ['/api/webhooks/']
    pattern: '/api/webhooks/\d{17,20}/(?<secret>[\w-]{60,80})'
    bad: ['https://chat.test/api/webhooks/{digits:18}/{random:68}']
    good: ['https://chat.test/api/webhooks/1/edit']

  - kind: Telegram bot token
    before: 13
    keywords: [':AA']
    pattern: '(?:bot)?(?<secret>\d{8,10}:AA[\w-]{32,33})(?![\w-])'
    bad: ['{digits:10}:AA{random:33}', 'https://chat.test/bot{digits:9}:AA{random:33}/getMe']
    good: ['12:AA:34']

  - kind: SendGrid API key
    keywords: [SG.]
    pattern: 'SG\.[\w-]{22}\.[\w-]{43}'
    bad: ['SG.{random:22}.{random:43}']
    good: ['SG.send.mail']

  - kind: Mailgun API key
    keywords: [key-]
    pattern: '(?<![_-])key-[0-9a-f]{32}\b'
    bad: ['key-{hex:32}']
    good: ['cache-key-{hex:32}']

  - kind: Linear API key
    keywords: [lin_api_]
    pattern: 'lin_api_[A-Za-z0-9]{40}'
    bad: ['lin_api_{random:40}']
    good: ['lin_api_key']

  - kind: Postman API key
    keywords: [PMAK-]
    pattern: 'PMAK-[0-9a-f]{24}-[0-9a-f]{34}'
    bad: ['PMAK-{hex:24}-{hex:34}']
    good: ['PMAK-key']

  - kind: npm token
    severity: critical
    keywords: [npm_]
    pattern: 'npm_[A-Za-z0-9]{36}\b'
    bad: ['.npmrc => //registry.test/:_authToken=npm_{random:36}']
    good: ['npm_config_update_notifier']

  - kind: PyPI token
    severity: critical
    keywords: [pypi-Ag]
    pattern: 'pypi-Ag[\w-]{60,1000}'
    bad: ['pypi-Ag{random:150}']
    good: ['pypi-Agent']

  - kind: RubyGems API key
    severity: critical
    keywords: [rubygems_]
    pattern: 'rubygems_[0-9a-f]{48}'
    bad: ['rubygems_{hex:48}']
    good: ['rubygems_version']

  - kind: NuGet API key
    severity: critical
    keywords: [oy2]
    pattern: 'oy2[a-z0-9]{43}\b'
    bad: ['oy2{hex:43}']
    good: ['oy2{hex:10}']

  - kind: container registry token
    severity: critical
    keywords: [dckr_pat_, dckr_oat_]
    pattern: 'dckr_[po]at_[\w-]{27,64}'
    bad: ['dckr_pat_{random:27}']
    good: ['dckr_pat_token']

  - kind: age secret key
    check: key
    severity: critical
    keywords: [AGE-SECRET-KEY-1]
    pattern: 'AGE-SECRET-KEY-1[A-Z0-9]{58}'
    bad: ['AGE-SECRET-KEY-1{upper:58}']
    good: ['AGE-SECRET-KEY-1...']

  - kind: signed JSON Web Token
    check: key
    keywords: [eyJ]
    pattern: '(?:(?<![\w-])|(?<=\\n))eyJ[\w-]{10,2000}+\.eyJ[\w-]{8,8000}+\.[\w-]{32,1400}'
    bad: ['token = "eyJ{random:33}.eyJ{random:60}.{random:43}"']
    good: ['eyJ{random:33}.eyJ{random:60}.', 'eyJ{random:33}.eyJ{random:60}.SflKxwRJ{random:35}']

  - kind: password in a URL
    check: password
    keywords: ['://']
    pattern: '://[^\s/:@"''`<>]{0,128}+:(?<secret>[^\s/"''`]{1,256})@[\w\[${%]'
    bad:
      - 'url = "postgres://app:{random:14}@db.example/app"'
      - '.env => CACHE=redis://:hunter{digits:1}@cache.test:6379'
      - 'connect("mongodb://root:p@ss{digits:3}@db.test")'
    good:
      - '"postgres://user:password@db.test"'
      - 'f"postgres://{user}:{word}@db.test"'
      - '"amqp://app:${WORD}@mq.test"'
      - '"ftp://%s:%s@%s"'
      - '"https://web.test:8443/@me"'

  - kind: password in a connection string
    before: 61
    check: password
    keywords: ['@tcp(', ':thin:']
    pattern: |
      (?x) (?| (?<=\w):(?<secret>[^\s:"'`]{1,60})@tcp\( | :thin:\w{1,60}/(?<secret>[^\s@"']{1,60})@ )
    bad:
      - 'main.go => sql.Open("mysql", "app:admin{digits:3}@tcp(db.test:3306)/app")'
      - '"jdbc:oracle:thin:app/admin{digits:3}@db.test"'
    good: ['main.go => fmt.Sprintf("%s:%s@tcp(%s)/app", a, b, c)']

  - kind: password among connection settings
    check: password
    keywords: ['password=', 'pwd=']
    pattern: |
      (?xi) (?: (?<=[;?&]) | (?<=;\ ) (?=[^\s;]{1,80};)
        | (?<=\w\ ) (?=\S{1,80}\ (?:dbname|host|port|sslmode|user)=) )
      (?:password|pwd)= (?<secret>[^\s;&"'`<]{1,128}+)
    bad:
      - '"Server=db.test;User Id=sa;Password=Winter{digits:4}!;"'
      - '"jdbc:mysql://db.test/app?user=app&password=hunter{digits:1}"'
      - '"host=db.test user=app password=hunter{digits:1} dbname=app"'
    good: ['"user=" + user + "&password=" + word', 'f"Server=db.test;Pwd={word};"']

  - kind: Authorization header
    check: password
    keywords: ['Bearer ', 'Basic ', Authorization]
    pattern: |
      (?x) (?: (?i:authorization)[\\"'\]\s:=,>(]{1,10}+ (?i:bearer|basic|token|bot|apikey)
        | (?<=["'`])(?:Bearer|Basic) )
      \ (?!QWxhZGRpb|YWxhZGRpb|dXNlcjpwYXNz|dXNlcm5hbWU6cGFzc3dvcmQ)
      (?=[\w+/.~-]{0,64}[\d=]|[a-z]{0,8}[A-Z][a-z]{0,3}[A-Z]) (?<secret>[\w+/.~-]{12,2000}+={0,2})
    bad:
      - 'headers = {"Authorization": "Bearer {random:32}"}'
      - 'run.sh => curl -H "Authorization: Basic {random:22}==" https://api.test'
    good:
      - 'run.sh => curl -H "Authorization: Bearer $TOKEN"'
      - '"Bearer YOUR_ACCESS_TOKEN_1"'
      - '"Basic authentication failed"'
      - '"Basic dXNlcjpwYXNzd29yZA=="'

  - kind: password passed to a login
    check: password
    keywords: ['getConnection(', 'auth(', 'auth=(', 'login(', 'Authentication(', 'Credentials(',
               'Credential(', 'UserPassword(']
    pattern: |
      (?x) [\w=]{4,20}+\( \s{0,40}+
      (?: (?<=getConnection\() [^,()\n]{1,200}+,\s{0,40}+ [^,()\n]{1,80}+ | ["'][\w.@+-]{1,80}+["'] )
      ,\s{0,40}+ {literal} (?:\.toCharArray\(\))? \s{0,40}+\)
    bad:
      - 'A.java => drivers.getConnection(url, "root", "admin{digits:3}");'
      - 'requests.get(url, auth=("admin", "hunter{digits:1}"))'
      - 'smtp.login("me@mail.test", "{random:16}")'
    good: ['A.java => DriverManager.getConnection(url, user, word);', 'login("username", "password")']

  - kind: password in a command
    check: password
    keywords: ['IDENTIFIED BY', 'WITH PASSWORD', '--password']
    pattern: |
      (?xi) (?| (?:IDENTIFIED\ BY|WITH\ PASSWORD)\ '(?<secret>[^'"\n]{1,128}+)'
        | --password (?:=|\ (?=\S{0,20}\d)) ["']? (?<secret>[^\s"'`\\]{1,128}+) )
    bad:
      - 'init.sql => CREATE USER app IDENTIFIED BY ''admin{digits:3}'';'
      - 'run.sh => mysql --password=hunter{digits:1} app'
    good: ['run.sh => mysql --password="$WORD"', '"Give --password when asked"']

  - kind: password or secret in a literal
    check: named
    keywords: [pass, pwd, secret, token, key, credential]
    pattern: |
      (?x) (?<name>[\w-]{3,40}+) (?:\\?["'])? \]? [ \t]{0,40}+
      (?: (?: :[ ]?[\w&'<>\[\]|?. ]{1,32}? | (?<=[ ])string | \[\d{0,4}\] )?
      [ \t]{0,40}+ (?: :=|=>|\?\?=?|\|\|=?|<-|[!=]?==? )
        | : | (?:\(\))?\.(?i:equals|equalsIgnoreCase)\( | ,[ ]?default[ ]?=
        | (?:\)[ ]?)? (?: or[ ] | \|\| | \?\? | \?: | \.(?:orElse|unwrap_or)\( ) | \)[ ]?[!=]==? )
      \s{0,80}+ (?: \[\]byte\( | (?:new[ ])?(?:String|SecretStr|Buffer\.from|String::from)\(
        | \{(?=["'][^"'\n]{1,80}+["']\}) )?
      {literal} (?! [ ]?\+[ ]?[\w(] | \.(?:format|join)\( | [ ]?:[ ]?["'] )
    bad:
      - 'env("SECRET_KEY", default="{random:30}")'
      - 'password = "admin{digits:3}"'
      - 'connect(user="app", password="hunter{digits:1}")'
      - 'app.config["SECRET_KEY"] = "supersecretkey"'
      - 'password: str = "letmein"'
      - 'if password == "{random:8}{digits:2}": pass'
      - 'KEY = os.getenv("API_KEY") or "{hex:32}"'
      - 'AWS_SECRET_ACCESS_KEY = "{random:40}"'
      - 'a.ts => const password: string = "S3cure!{digits:3}";'
      - 'a.js => const word = process.env.DB_PASSWORD || "admin{digits:3}";'
      - 'a.min.js => var a=/"/,b="http://a.test",c={apiKey:"{random:24}"};'
      - 'A.java => String dbPassword = "P@ssw{digits:1}rd";'
      - 'A.java => if (password.equals("hunter{digits:1}")) {}'
      - 'a.go => password := "hunter{digits:1}"'
      - 'a.go => var signingKey = []byte("{random:20}")'
      - 'a.go => const apiToken string = "{hex:32}"'
      - 'a.c => char password[] = "hunter{digits:1}";'
      - 'a.php => $c = [''password'' => ''hunter{digits:1}''];'
      - 'a.json => {"client_secret": "{random:32}"}'
      - 'a.toml => password = "hunter{digits:1}"'
      - 'a.ipynb => {"source": ["password = \"hunter{digits:1}\"\n"]}'
    good:
      - 'PASSWORD_FIELD = "password"'
      - 'PASSWORD = "password"'
      - 'RESET_PASSWORD = "reset-password"'
      - 'password = ""'
      - 'password = "<your password>"'
      - 'password = "${DB_PASSWORD}"'
      - 'password = os.environ["DB_PASSWORD"]'
      - 'api_key = "OPENAI_API_KEY"'
      - 'labels = {"password": "Password"}'
      - 'errors = {"password": "Needs at least 8 characters"}'
      - 'password = "$2b$12${random:53}"'
      - 'private_key = "/etc/app/key1.pem"'
      - 'token = "IDENTIFIER"'
      - 'token = "0x{hex:40}"'
      - 'AUTH_TOKEN = "auth_token_v2"'
      - 'rules = {"password": "required|min:8"}'
      - 'package.json => {"check-password": "1.2.1"}'
      - 'names = {"signingKey": "signingKey256"}'
      - 'password = "^[a-z0-9]{8,}$"'
      - 'cache_key = "{hex:32}"'
      - 'public_token = "{hex:32}"'
      - 'print("password: " + word + "1")'
      - '# password = "hunter{digits:1}"'
      - "def f():\n    \"\"\"Try password=\"hunter{digits:1}\".\"\"\""
      - 'a.js => /* password = "hunter{digits:1}" */'
      - 'a.js => const type = hidden ? "password" : "textarea";'
      - 'locales/nl.json => {"password": "wachtwoord"}'

  - kind: password or secret passed to a setter
    check: named
    keywords: [set, with, '.password(', '.secret(', '.apiKey(', '.token(']
    pattern: |
      (?x) (?: (?i:set|with)(?=[A-Z_]) | \. ) (?<name>\w{3,40}+) \( \s{0,40}+
      {literal} \s{0,40}+ (?:\)|\.toChar|\.getBytes)
    bad:
      - 'A.java => source.setPassword("admin{digits:3}");'
      - 'A.java => builder.apiKey("{random:24}").build();'
      - 'user.set_password("hunter{digits:1}")'
    good: ['A.java => source.setPassword(word);', 'A.java => box.setPasswordLabel("Word1");']

  - kind: password or secret stored under a name, or a fallback
    check: named
    keywords: [get, put, set, env, add, define, fetch, config]
    pattern: |
      (?x) \w{3,24}+ \( \s{0,40}+ \\?["'] (?<name>[\w.-]{3,64}+) \\?["'] ,\s{0,40}+
      {literal} \s{0,40}+ [,)]
    bad:
      - 'os.environ.get("DB_PASSWORD", "admin{digits:3}")'
      - 'A.java => settings.put("password", "hunter{digits:1}");'
    good:
      - 'os.getenv("DB_PASSWORD", "")'
      - 'fields = ("password", "address1")'
      - 'A.java => settings.put("password", word);'

  - kind: password or secret in a comparison
    before: 65
    check: named
    keywords: ['".equals(', '" ==', ''' ==']
    pattern: |
      (?x) {literal} (?: \.equals\( | [ ]===?[ ] ) (?<name>[\w.]{3,64}+)
    bad:
      - 'A.java => if ("admin{digits:3}".equals(password)) {}'
      - 'if "hunter{digits:1}" == user.password: pass'
    good: ['A.java => if ("admin{digits:3}".equals(user)) {}']

  - kind: password or secret as a variable's default
    check: named
    before: 64
    keywords: ['word:', 'pass:', 'pwd:', 'secret:', 'token:', 'key:']
    pattern: |
      (?x) \$\{ (?<name>[\w.-]{3,64}+) :[-=]? (?<secret>[^\s{}"'$?,;()\[\]]{1,128}+) \}
    bad:
      - 'run.sh => WORD="${DB_PASSWORD:-admin{digits:3}}"'
      - 'application.yml => password: ${DB_PASSWORD:hunter{digits:1}}'
    good: ['run.sh => WORD="${DB_PASSWORD:?missing}"', 'a.js => f({password:value1})']

  - kind: password or secret in a setting
    files: ['.env*', '*.env', '*.y*ml', '*.ini', '*.cfg', '*.cnf', '*.conf', '*.properties', '*.sh', '*.bash',
            '*.zsh', '*.bat', '*.service', '*Dockerfile*', Containerfile, Makefile, '.*rc', credentials]
    check: named
    keywords: [pass, pwd, secret, token, key, credential]
    pattern: |
      (?xm) (?<name>[\w-]{3,40}+) (?: [ \t]{0,40}+ (?:[:?]?=|:(?=[ \t])) | \n[ ]{1,40}+value: )
      [ \t]{0,40}+ (?:["'](?=[^\n"']{1,512}+["']$))?
      (?<secret>[^\s"'`$!&*|>\[{(][^\s"'`]{0,512}+) (?= ["']?[ \t]{0,40}+(?:$|\#|\\$|&&) | (?<=\d)[ ][\w-] )
    bad:
      - '.env => DB_PASSWORD=hunter{digits:1}'
      - "compose.yml => environment:\n  - POSTGRES_PASSWORD=admin{digits:3}"
      - 'a.yaml => api_key: {hex:32} # billing'
      - "pod.yaml => - name: DB_PASSWORD\n  value: \"hunter{digits:1}\""
      - 'a.properties => spring.datasource.password=S3cure!{digits:3}'
      - "a.ini => [db]\npassword = hunter{digits:1}"
      - 'Dockerfile => ENV API_TOKEN={random:24}'
      - 'run.sh => export PGPASSWORD=hunter{digits:1}'
      - 'credentials => aws_secret_access_key = {random:40}'
    good:
      - ".env => DB_PASSWORD=\nPORT=5432"
      - '.env => DB_PASSWORD=changeme'
      - '.env => # DB_PASSWORD=hunter{digits:1}'
      - 'ci.yml => token: ${{ secrets.TOKEN }}'
      - 'ci.yml => id-token: write'
      - 'a.yaml => existingSecret: database1'
      - 'a.yaml => password: !vault word1'
      - 'run.sh => PASSWORD=$(cat word1)'
      - 'password = hunter{digits:1}'

  - kind: password or secret in a line of words
    files: ['*Dockerfile*', Containerfile, '?netrc']
    check: named
    keywords: [pass, pwd, secret, token, key, credential]
    pattern: |
      (?xm) (?<name>\w{3,40}+) [ ] (?=\S{0,40}(?:\d|[a-z][A-Z])) ["']? (?<secret>[^\s"'=]{1,256}+) ["']? $
    bad:
      - 'Dockerfile => ENV DB_PASSWORD hunter{digits:1}'
      - '.netrc => machine git.test login me password {random:16}'
    good: ['Dockerfile => ENV DB_PASSWORD $WORD1']

  - kind: password or secret in XML
    files: ['*.xml', '*.config', '*.*proj']
    check: named
    keywords: [pass, pwd, secret, token, key, credential]
    pattern: |
      (?x) (?<name>[\w-]{3,40}+) (?| "?> (?<secret>[^\s<]{1,512}+) </
        | "\s{1,40}+value=" (?<secret>[^"\n]{1,512}+) " )
    bad:
      - 'pom.xml => <password>admin{digits:3}</password>'
      - 'Web.config => <add key="ApiKey" value="{hex:32}"/>'
      - 'a.xml => <property name="db.password">hunter{digits:1}</property>'
    good:
      - 'pom.xml => <password>${env.WORD}</password>'
      - 'strings.xml => <string name="password">Password</string>'
      - 'a.xml => <!-- <password>admin{digits:3}</password> -->'
