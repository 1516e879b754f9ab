import pytest

from rayvitals.masking import excerpt, mask, printable

SECRET = "s3cr3tV4lue0123456789"


@pytest.mark.parametrize(
    "form",
    [
        "HF_TOKEN={}",
        "--redis-password {}",
        "--redis-password='{} more'",
        '{{"api_key": "{}"}}',
        '{{\\"AWS_SECRET_ACCESS_KEY\\": \\"{}\\"}}',
        "redis://:{}@cache:6379",
        "https://user:p@{}@example.com/repo",
        "https://{}@example.com/repo",
        "Authorization: Basic {}",
        "sent Bearer {}",
        "https://example.com/a?sig={}&x=1",
        "using hf_{}",
        "Command '['x', '--token', '{}']' returned non-zero exit status 1.",
        '["x", "--hf-token", "{}"]',
        r"RuntimeError('Command [\'x\', \'--api-key\', \'{}\'] failed')",
        "password=b'{}'",
        "password=b'two {}'",
        r"password='it\'s {}'",
        "{{b'password': b'{}'}}",
        "password: str = '{}'",
        "{{'x-api-key': ['{}']}}",
        "SecretStr('{}')",
        "api_key=SecretStr('{}')",
        "SecretBytes(b'{}')",
        "OPENAI_KEY={}",
        "MY_SERVICE_KEY='{}'",
        "service_key={}",
        'os.environ["HF_TOKEN"] = "{}"',
        'os.environ.setdefault("HF_TOKEN", "{}")',
        "{{'name': 'HF_TOKEN', 'value': '{}'}}",
        "[(b'x-api-key', b'{}')]",
        "('Authorization', 'Basic {}')",
        "{{b'authorization': b'Basic {}'}}",
        "requests.get(url, auth=('me', '{}'))",
        "HTTPBasicAuth('me', '{}')",
        "wandb.login(key='{}')",
        "smtp.login('me', '{}')",
        "wandb login {}",
        "Server=db;Uid=me;Pwd={};",
        "PWD={{a;{}}}",
        "https://example.com/v1?key={}",
        "curl -s -u me:{} https://example.com",
        "['curl', '--user', 'me:{}']",
        "sshpass -p {} ssh node",
        "docker login -u me -p {}",
        "['docker', 'login', '-p', '{}']",
        "https://hooks.slack.com/services/T000/B000/{}",
        "Max retries exceeded with url: /services/T000/B000/{}",
        "https://discord.com/api/webhooks/1/{}",
        "https://a.webhook.office.com/webhookb2/a@b/IncomingWebhook/{}/c",
        "https://open.feishu.cn/open-apis/bot/v2/hook/{}",
        "https://api.telegram.org/bot1234567:{}/sendMessage",
    ],
)
def test_secrets_are_hidden(form):
    masked = mask(form.format(SECRET))
    assert SECRET[-8:] not in masked
    assert SECRET[:8] not in masked
    assert SECRET[-8:] not in mask(repr(form.format(SECRET)))


@pytest.mark.parametrize(
    "text",
    [
        "max_tokens=512",
        "key='loss'",
        "SORT_KEY=loss prompt_key='question' metric_key=top5",
        "['x', '--max-tokens', '512', '--token', '--verbose']",
        "['token', 'label'] ('eos_token', 'pad_token')",
        "PWD=/home/me OLDPWD=/tmp {'PWD': '/home/me'}",
        "docker run -u 1000:1000 -p 80:80",
        "python -u train.py",
        'File "/app/services/Train/Base.py", line 1',
        'File "/app/hooks/learning_rate_scheduler_hook.py", line 1',
        "KeyError: 'token'",
        "http://192.0.2.1:8265/a",
        "Token::Parse()",
        "task-0123456789abcdef0",
    ],
)
def test_ordinary_text_is_kept(text):
    assert mask(text) == text


def test_control_characters_are_spelled_out():
    assert printable("\x1b[31mred\x1b]0;title\x07\r\u202e\tok\n") == "red\\x1b]0;title\\x07\\r\\u202e\tok\n"


def test_a_cut_does_not_part_a_secret_from_its_label():
    line = f"{'x' * 500} password={SECRET} {'y' * 500}"
    assert not any(SECRET[5:] in excerpt(line, around) for around in range(0, 1000, 3))
