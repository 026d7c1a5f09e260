//! The ways in which people write secrets down. `§` stands for the secret, and each list comes with
//! the last alphabet that its syntax can hold.

use crate::made_up::ALPHABETS;
use crate::made_up::Alphabet::{self, *};

type Spellings = &'static [(Alphabet, &'static [&'static str])];

pub const IN_FILES: Spellings = &[
    (
        Passphrase,
        &[
            r#"{"user": "ada", "password": "§", "port": 5432}"#,
            r#"connect(host="db", password="§")"#,
            "password: '§'",
            "SECRET_KEY = '§'",
            r#"DB_PASSWORD="§""#,
            r#"const apiKey: string = "§";"#,
            r#"const API_KEY: &'static str = "§";"#,
            r#"var password string = "§""#,
            r#"char password[] = "§";"#,
            r#"#define WIFI_PASSWORD "§""#,
            "'password' => '§',",
            "$password = '§'; connect($password);",
            r#"const secret = process.env.SECRET || "§";"#,
            r#"os.environ["DB_PASSWORD"] = "§""#,
            "<password>§</password>",
            "<db:Password><![CDATA[§]]></db:Password>",
            r#"<add key="DbPassword" value="§"/>"#,
            r#"<string name="api_key">§</string>"#,
            "<key>Password</key>\n  <string>§</string>",
            "env:\n  - name: DB_PASSWORD\n    value: \"§\"",
            r#"[{"name": "API_KEY", "value": "§"}]"#,
            "variable \"db_password\" {\n  default = \"§\"\n}",
            r#"ENV TOKEN "§""#,
            "CREATE USER ada IDENTIFIED BY '§';",
            "alter user ada identified with mysql_native_password by '§';",
            "ALTER ROLE ada WITH PASSWORD '§';",
            r#"body = "{\"client_secret\": \"§\"}""#,
        ],
    ),
    (
        Punctuation,
        &[
            "DB_PASSWORD=§",
            "spring.datasource.password=§",
            "db:\r\n  password: §\r\n  port: 5432",
            "[client]\npassword = §",
            "password: |\n  §\nuser: ada",
            "- name: API_TOKEN\n  value: §",
            "kind: Secret\ndata:\n  user: YWRh\n  db-url: §\ntype: Opaque",
            "ENV TOKEN §",
            "machine example.com login ada password §",
            "requirepass §",
            "define('DB_PASSWORD', '§');",
            r#"user.setPassword("§");"#,
            r#"api_key = SecretStr("§")"#,
            r#"{"token": "§"}"#,
            r#"get(url, auth=("ada", "§"))"#,
            "PASSWORD = (\n    '§'\n)",
            "DB_PASSWORD_PROD='§'",
            r#"stripe_key = "§""#,
            "Authorization: Bearer §",
            r#"{"Authorization": "SSWS §"}"#,
            r#"url = "postgres://app:§@db.internal:5432/shop""#,
            "the password is § and it expires",
        ],
    ),
    (
        Symbols,
        &[
            "Server=db;User Id=sa;Password=§;Encrypt=true",
            "DATABASE_URL=mysql://root:§@localhost/shop",
            "redis://:§@cache:6379",
            "Cookie: theme=dark; session=§; lang=en",
            "Set-Cookie: sid=§; Path=/; HttpOnly",
            "PASSWORD=${PASSWORD:-§}",
        ],
    ),
    (
        Base64,
        &[
            "aws_secret_access_key = §",
            "//registry.example.com/:_authToken=§",
            "client-key-data: §",
        ],
    ),
];

pub const IN_COMMANDS: Spellings = &[
    (
        Passphrase,
        &[
            "DB_PASSWORD='§' ./migrate",
            "export API_KEY='§' && make",
            "frobnicate --password '§' --verbose",
            "frobnicate --client-secret='§'",
            r#"curl -d '{"password": "§"}' example.com"#,
            "curl -su 'ada:§' example.com",
            "curl --user ada:'§' example.com",
            "mysql -u root -p'§' shop",
            "sshpass -p '§' ssh -p 2222 host",
            "redis-cli -h cache -a '§' ping",
            "zip -P '§' out.zip notes",
            "ssh-keygen -t ed25519 -N '§'",
            "openssl enc -aes-256-cbc -pass 'pass:§'",
            "keytool -list -storepass '§'",
            "htpasswd -b users ada '§'",
            "aws configure set aws_secret_access_key '§'",
            "gh secret set DEPLOY --body '§'",
            "kubectl create secret generic db --from-literal=url='§'",
            "docker login -u ada -p '§' registry.example.com",
            "echo '§' | docker login -u ada --password-stdin",
            "printf '%s' '§' | gh auth login --with-token",
            "echo -n '§' | sudo -S true",
            "docker login --password-stdin <<< '§'",
            r#"bash -c 'PGPASSWORD='\''§'\'' psql'"#,
            "mysql <<'END'\nCREATE USER ada IDENTIFIED BY '§';\nEND",
            "cat > settings.py <<'END'\nSECRET_KEY = \"§\"\nEND",
        ],
    ),
    (
        Punctuation,
        &[
            "curl -H 'Authorization: Bearer §' example.com",
            "curl -H 'authorization: Negotiate §' example.com",
            "curl -H 'Authorization: §' example.com",
            "curl -H 'X-Api-Key: §' example.com",
            "curl -H 'PRIVATE-TOKEN: §' example.com",
            "psql 'postgres://app:§@db/shop'",
            "docker run -e 'DB_PASSWORD=§' image",
            "echo 'ada:§' | chpasswd",
        ],
    ),
    (Symbols, &["curl -H 'Cookie: a=b; session=§' example.com", "curl -b 'sid=§' example.com"]),
    (
        Accented,
        &[
            "PGPASSWORD=§ psql",
            "curl -su ada:§ example.com",
            "redis-cli -a § ping",
            "aws configure set aws_secret_access_key §",
            "npm config set //registry.example.com/:_authToken §",
            "gh secret set DEPLOY -b §",
            "echo § | docker login --password-stdin",
            r#"mysql -e "CREATE USER ada IDENTIFIED BY '§'""#,
            r#"ssh host "mysql -p'§' shop""#,
            r#"curl -H "Authorization: Digest username=\"ada\", response=\"§\"" example.com"#,
            "curl 'https://example.com/v1?key=§&q=cats'",
            "curl 'https://example.com/f?X-Amz-Expires=60&X-Amz-Signature=§'",
            "curl 'https://example.com/f?sv=2024&sig=§'",
        ],
    ),
    (
        UrlSafe,
        &[
            "git clone https://§@example.com/ada/shop.git",
            "git clone https://§:x-oauth-basic@example.com/ada/shop.git",
            "curl -u §: example.com",
            "curl -d hi https://hooks.slack.com/services/T0000/B0000/§",
            "curl -d hi https://discord.com/api/webhooks/1234/§",
        ],
    ),
];

/// Every spelling with a new secret of each alphabet that it can hold: the text, and the secret.
pub fn written(spellings: Spellings, random: &mut fastrand::Rng) -> Vec<(String, String)> {
    let mut written = Vec::new();
    for (last, texts) in spellings {
        for alphabet in ALPHABETS.into_iter().filter(|alphabet| alphabet <= last) {
            for text in *texts {
                let secret = alphabet.secret(random);
                written.push((text.replace('§', &secret), secret));
            }
        }
    }
    written
}
