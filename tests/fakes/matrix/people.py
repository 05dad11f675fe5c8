"""People on the real Synapse, each with a real client and its encryption."""

import io
import itertools

import nio
from nio.crypto.attachments import decrypt_attachment

from tests.fakes.bot import eventually

ENCRYPTION = {"type": "m.room.encryption", "content": {"algorithm": "m.megolm.v1.aes-sha2"}}
WHOLE_TIMELINE = {"room": {"timeline": {"limit": 1000}}}


class Person:
    @classmethod
    async def join_server(cls, synapse, name, bot_id):
        account = await synapse.register(name)
        config = nio.AsyncClientConfig(store=nio.store.SqliteMemoryStore)
        client = nio.AsyncClient(synapse.url, account.user_id, config=config)
        await client.login(account.password)
        await client.keys_upload()
        return cls(client, bot_id)

    def __init__(self, client, bot_id):
        self.client, self.id, self.bot_id = client, client.user_id, bot_id
        self.events = {}

    async def close(self):
        await self.client.close()

    async def sync(self, wait_ms=0):
        response = await self.client.sync(wait_ms, WHOLE_TIMELINE)
        for room_id, room in response.rooms.join.items():
            self.events.setdefault(room_id, []).extend(room.timeline.events)
        if self.client.should_upload_keys:
            await self.client.keys_upload()
        if self.client.should_query_keys:
            await self.client.keys_query()

    async def invite_bot(self, *others, encrypted=False, direct=None, **options):
        """A new room's id. The others have joined it."""
        made = await self.client.room_create(
            is_direct=not others if direct is None else direct,
            invite=[*(other.id for other in others), self.bot_id],
            initial_state=[ENCRYPTION] if encrypted else [],
            **options,
        )
        for other in others:
            await other.client.join(made.room_id)
        return made.room_id

    async def open(self, *others, **options):
        """A new room's id, once the bot has joined it and said hello."""
        room = await self.invite_bot(*others, **options)
        await self.sees(room, "Hello")
        return room

    async def invitation(self):
        """The one room to which they are invited."""

        async def rooms():
            await self.sync(200)
            return list(self.client.invited_rooms)

        [room] = await eventually(rooms)
        return room

    async def highlights(self, room):
        """The bot's events of which the server has notified them as a mention, oldest first."""
        path = "/_matrix/client/v3/notifications?only=highlight"
        bearer = {"Authorization": f"Bearer {self.client.access_token}"}
        found = (await (await self.client.send("GET", path, headers=bearer)).json())[
            "notifications"
        ]
        events = [each["event"] for each in reversed(found) if each["room_id"] == room]
        return [each["event_id"] for each in events if each["sender"] == self.bot_id]

    async def bot_membership(self, room):
        state = await self.client.room_get_state_event(room, "m.room.member", self.bot_id)
        return state.content["membership"]

    async def until_bot_is(self, room, membership):
        async def is_so():
            await self.sync(200)
            return await self.bot_membership(room) == membership

        await eventually(is_so)

    async def send(self, room, content, kind="m.room.message"):
        await self.sync()
        sent = await self.client.room_send(room, kind, content, ignore_unverified_devices=True)
        return sent.event_id

    async def say(self, room, text, *, mention=False, reply_to=None, thread=None, **more):
        """As Element writes it."""
        content = {"msgtype": "m.text", "body": text, "m.mentions": {}}
        if mention:
            pill = f'<a href="https://matrix.to/#/{self.bot_id}">Purr Cat</a>'
            content |= {"body": f"Purr Cat: {text}", "m.mentions": {"user_ids": [self.bot_id]}}
            content |= {"format": "org.matrix.custom.html", "formatted_body": f"{pill}: {text}"}
        if reply_to or thread:
            relation = content["m.relates_to"] = {"m.in_reply_to": {"event_id": reply_to or thread}}
            if thread:
                relation |= {"rel_type": "m.thread", "event_id": thread}
                relation["is_falling_back"] = not reply_to
        return await self.send(room, content | more)

    async def edit(self, room, event_id, text):
        content = {"msgtype": "m.text", "body": f"* {text}"}
        content["m.new_content"] = {"msgtype": "m.text", "body": text}
        content["m.relates_to"] = {"rel_type": "m.replace", "event_id": event_id}
        return await self.send(room, content)

    async def send_file(self, room, name, data, mime="text/plain", kind="m.file", **more):
        await self.sync()
        encrypt = self.client.rooms[room].encrypted
        stored, keys = await self.client.upload(
            io.BytesIO(data), mime, encrypt=encrypt, filesize=len(data)
        )
        where = {"url": stored.content_uri}
        content = {"msgtype": kind, "body": name, "info": {"mimetype": mime, "size": len(data)}}
        return await self.send(room, content | ({"file": keys | where} if keys else where) | more)

    async def download(self, content):
        sealed = content.get("file")
        data = (await self.client.download((sealed or content)["url"])).body
        if not sealed:
            return data
        return decrypt_attachment(
            data, sealed["key"]["k"], sealed["hashes"]["sha256"], sealed["iv"]
        )

    async def bot_events(self, room):
        """Every message and edit of the bot's, decrypted."""
        await self.sync(100)
        theirs = [each for each in self.events.get(room, ()) if each.sender == self.bot_id]
        assert not any(isinstance(each, nio.MegolmEvent) for each in theirs), "cannot decrypt"
        return [each.source for each in theirs if each.source["type"] == "m.room.message"]

    async def shown(self, room):
        """The content of the bot's messages as they look now, each with its `id`."""
        shown = {}
        for event in await self.bot_events(room):
            content, event_id = event["content"], event["event_id"]
            if "m.new_content" in content:
                content, event_id = content["m.new_content"], content["m.relates_to"]["event_id"]
            shown[event_id] = content | {"id": event_id}
        return list(shown.values())

    async def texts(self, room):
        """Without the greeting."""
        bodies = (each["body"] for each in await self.shown(room))
        return list(itertools.dropwhile(lambda body: body.startswith("Hello!"), bodies))

    async def sees(self, room, words):
        async def found():
            return next((each for each in await self.shown(room) if words in each["body"]), None)

        return await eventually(found)
