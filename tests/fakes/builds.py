"""What GitHub and GitLab send about a build, in the shapes of their published examples."""

import hashlib
import hmac
import json
import re
from urllib.parse import urlencode

import aiohttp

from tests.fakes.bot import eventually

SHA = "9f2c41d07be35a68c1e0d4b7a2f96c3358e1ab40"


def workflow_run(conclusion, message="Raise the price", branch="main"):
    """GitHub's event of this name. With no conclusion, the run has only been requested."""
    author = {"name": "Ann Lee", "email": "ann@example.com"}
    return {
        "action": "completed" if conclusion else "requested",
        "workflow": {"id": 7, "name": "Tests", "path": ".github/workflows/tests.yml"},
        "workflow_run": {
            "id": 42,
            "name": "Tests",
            "event": "push",
            "status": "completed" if conclusion else "queued",
            "conclusion": conclusion,
            "head_branch": branch,
            "head_sha": SHA,
            "head_commit": {"id": SHA, "message": message, "author": author, "committer": author},
            "html_url": "https://github.com/acme/shop/actions/runs/42",
            "pull_requests": [],
        },
        "repository": {"full_name": "acme/shop", "default_branch": "main"},
        "sender": {"login": "ann", "type": "User"},
    }


def pipeline(status):
    """GitLab's `Pipeline Hook`."""
    page = "https://gitlab.example.com/acme/shop"
    jobs = (("build", "success", False), ("unit", status, False), ("style", "failed", True))
    run = {"id": 31, "name": None, "ref": "main", "sha": SHA, "source": "push", "status": status}
    return {
        "object_kind": "pipeline",
        "object_attributes": run | {"url": f"{page}/-/pipelines/31"},
        "merge_request": None,
        "user": {"name": "Bob", "username": "bob"},
        "project": {"path_with_namespace": "acme/shop", "web_url": page},
        "commit": {"id": SHA, "message": "Mend the cart\n\nAt last.\n", "author": {"name": "Bob"}},
        "builds": [{"name": n, "status": s, "allow_failure": may} for n, s, may in jobs],
    }


def from_github(payload, secret, delivery, event="workflow_run", form=False):
    """The `data` and `headers` of GitHub's request."""
    body = (urlencode({"payload": json.dumps(payload)}) if form else json.dumps(payload)).encode()
    signature = f"sha256={hmac.new(secret.encode(), body, hashlib.sha256).hexdigest()}"
    headers = {"X-GitHub-Delivery": delivery, "X-GitHub-Event": event}
    kind = f"application/{'x-www-form-urlencoded' if form else 'json'}"
    headers |= {"Content-Type": kind, "X-Hub-Signature-256": signature}
    return {"data": body, "headers": headers}


async def deliver(bot, owner, *requests):
    """Send requests to the webhook `ci`, at the address that `/sensors` shows an owner."""

    async def address():
        return re.search(r"webhook.*?(127\.0\.0\.1:\d+)", await bot.chat.ask("/sensors", owner))

    async def answered(request):
        async with aiohttp.request("POST", url, **request) as answer:
            return answer.status != 503 and answer.status

    url = f"http://{(await eventually(address, 60))[1]}/hooks/ci"
    for request in requests:
        assert await eventually(lambda request=request: answered(request)) == 202
