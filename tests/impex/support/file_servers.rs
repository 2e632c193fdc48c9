//! Real file servers on loopback. Those that have folders serve the sandbox's `origin`.

use std::fs;
use std::net::TcpStream;
use std::process::{Command, Stdio};

use super::{Background, Sandbox, free_port, installed, on_path, wait_until};

pub const PASSWORD: &str = "s3cret-word";

/// Debian's, which has Debian's modules.
const PYTHON: &str = "/usr/bin/python3";
const FTP_SERVER: &str = "
import sys
from pyftpdlib import authorizers, handlers, servers
port, password, is_secure = int(sys.argv[1]), sys.argv[2], sys.argv[3] == 'ftps'
handler = handlers.TLS_FTPHandler
handler.certfile, handler.keyfile = 'server.pem', 'server.key'
handler.tls_control_required = handler.tls_data_required = is_secure
handler.auth_failed_timeout = 0
handler.authorizer = authorizers.DummyAuthorizer()
handler.authorizer.add_user('ann', password, 'origin', perm='elrwdf')
servers.FTPServer(('127.0.0.1', port), handler).serve_forever()
";

pub struct FileServer {
    /// Of its folder.
    pub url: String,
    /// What a command needs to log in, as `NAME=value` words.
    pub environment: String,
    port: u16,
    _process: Background,
}

impl FileServer {
    pub fn sftp(sandbox: &Sandbox) -> Option<Self> {
        let sshd = installed("OpenSSH's server", on_path("sshd"))?;
        let (folder, port) = (sandbox.folder.path().display(), free_port());
        for (name, kind) in [("host", "ecdsa"), ("second", "ed25519"), ("client", "ed25519")] {
            tool(sandbox, &["ssh-keygen", "-q", "-N", "", "-t", kind, "-f", name]);
        }
        let config = format!(
            "ListenAddress 127.0.0.1:{port}\nHostKey {folder}/host\nHostKey {folder}/second\nAuthorizedKeysFile {folder}/client.pub
             StrictModes no\nPidFile none\nUsePAM no\nSubsystem sftp internal-sftp"
        );
        sandbox.write("sshd_config", config);
        // As root, sshd needs this folder.
        let _ = fs::create_dir_all("/run/sshd");
        let url = format!("sftp://{}@127.0.0.1:{port}{folder}/origin", whoami::username().unwrap());
        let environment = "IMPEX_SFTP_IDENTITY_FILE=client IMPEX_SFTP_KNOWN_HOSTS=known".into();
        let server = Self::start(
            sandbox,
            Command::new(sshd).args(["-D", "-e", "-f"]).arg(sandbox.path("sshd_config")),
            port,
            url,
            environment,
        );
        server.trust(sandbox, "host.pub");
        Some(server)
    }

    /// With the scheme `ftps` it insists on TLS.
    pub fn ftp(sandbox: &Sandbox, scheme: &str) -> Option<Self> {
        let import = Command::new(PYTHON).args(["-c", "from pyftpdlib.handlers import TLS_FTPHandler"]).output();
        installed("pyftpdlib with pyOpenSSL", import.ok().filter(|output| output.status.success()))?;
        make_certificate(sandbox)?;
        let port = free_port();
        let environment = format!("IMPEX_FTP_PASSWORD={PASSWORD} SSL_CERT_FILE=server.pem");
        let mut command = Command::new(PYTHON);
        command.args(["-c", FTP_SERVER, &port.to_string(), PASSWORD, scheme]);
        Some(Self::start(sandbox, &mut command, port, format!("{scheme}://ann@127.0.0.1:{port}"), environment))
    }

    pub fn s3(sandbox: &Sandbox) -> Option<Self> {
        let mut command = Command::new(installed("MinIO", on_path("minio"))?);
        let port = free_port();
        fs::create_dir_all(sandbox.path("buckets/shop")).unwrap();
        command
            .args(["server", "--certs-dir", "certs", "--address", &format!("127.0.0.1:{port}"), "buckets"])
            .env_clear();
        command.env("HOME", sandbox.folder.path()).envs([("MINIO_BROWSER", "off"), ("MINIO_UPDATE", "off")]);
        command.envs([("MINIO_ROOT_USER", "ann"), ("MINIO_ROOT_PASSWORD", PASSWORD)]);
        let environment =
            format!("AWS_ENDPOINT_URL=http://127.0.0.1:{port} AWS_ACCESS_KEY_ID=ann AWS_SECRET_ACCESS_KEY={PASSWORD}");
        Some(Self::start(sandbox, &mut command, port, "s3://shop/origin".into(), environment))
    }

    /// Makes this public key the server's known one.
    pub fn trust(&self, sandbox: &Sandbox, key: &str) {
        sandbox.write("known", format!("[127.0.0.1]:{} {}", self.port, sandbox.read(key)));
    }

    fn start(sandbox: &Sandbox, command: &mut Command, port: u16, url: String, environment: String) -> Self {
        fs::create_dir_all(sandbox.path("origin")).unwrap();
        let command = command.current_dir(sandbox.folder.path()).stdout(Stdio::null()).stderr(Stdio::null());
        let _process = Background(command.spawn().unwrap());
        wait_until("the file server listens", || TcpStream::connect(("127.0.0.1", port)).is_ok());
        Self { url, environment, port, _process }
    }
}

/// Writes `server.pem` and `server.key`, for 127.0.0.1.
pub fn make_certificate(sandbox: &Sandbox) -> Option<()> {
    installed("openssl", on_path("openssl"))?;
    let line = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout server.key -out server.pem -days 1 \
        -subj /CN=test -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:false";
    tool(sandbox, &line.split_whitespace().collect::<Vec<_>>());
    Some(())
}

fn tool(sandbox: &Sandbox, words: &[&str]) {
    let output = Command::new(words[0]).args(&words[1..]).current_dir(sandbox.folder.path()).output().unwrap();
    assert!(output.status.success(), "{output:?}");
}
