"""Encrypts and decrypts events. nio does the cryptography; this sees that no step is lost."""

import logging
import uuid

import nio  # type: ignore[import-untyped]

from matrix_sensor.client import Client, endpoint
from sensorkit import Json
from sensorkit.messenger import Refused, TryLater, Unexplained, optional
from sensorkit.tasks import Locks

ENCRYPTED = "m.room.encrypted"

Devices = frozenset[tuple[str, str]]

log = logging.getLogger(__name__)


class Keys:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._shared_with: dict[str, Devices] = {}
        self._sharing = Locks()

    async def take(self, sync: Json) -> None:
        """Store the room keys that a sync brought, and publish what others need to send more."""
        client = self._client
        for event in sync.get("to_device", {}).get("events", ()):
            try:
                if event["type"] == ENCRYPTED:
                    client.olm.handle_to_device_event(nio.ToDeviceEvent.parse_event(event))
            except Exception as error:  # Anyone may send these, and one must not stop the rest.
                log.warning("Ignored a key message that cannot be read: %s", type(error).__name__)
        # nio takes a count of zero for no news, and would never publish keys again.
        counts = sync.get("device_one_time_keys_count", {})
        client.olm.uploaded_key_count = counts.get("signed_curve25519", 0)
        if client.should_upload_keys:
            await self._publish()
        with optional("renew a broken session with a device"):
            if client.should_claim_keys:
                await client.keys_claim(client.get_users_for_key_claiming())
            await client.send_to_device_messages()

    def decrypt(self, room_id: str, event: Json) -> Json | None:
        """Return the event as it was written, or None while its key is missing."""
        if event["type"] != ENCRYPTED:
            return event
        try:
            sealed = nio.MegolmEvent.from_dict(event | {"room_id": room_id})
            opened = self._client.decrypt_event(sealed).source
        except Exception as error:  # nio lets all kinds through for a malformed event.
            log.debug("Cannot decrypt %s: %s", event["event_id"], type(error).__name__)
            return None
        return event | {"type": opened.get("type"), "content": opened.get("content")}

    async def encrypt(self, room_id: str, content: Json) -> Json:
        """Share the room's key with every device that lacks it, and encrypt the content."""
        try:
            return await self._encrypt(room_id, content)
        except (Refused, TryLater):
            raise
        except Exception as error:  # Others publish the keys, and nio fails in many ways on them.
            log.exception("Cannot encrypt for %s", room_id)
            raise Unexplained(f"encrypting failed with {type(error).__name__}") from None

    async def _encrypt(self, room_id: str, content: Json) -> Json:
        client = self._client
        async with self._sharing(room_id):
            room = client.rooms[room_id]
            client.olm.update_tracked_users(room)
            if client.should_query_keys:
                await client.keys_query()
            while client.olm.should_share_group_session(room_id) or (
                self._shared_with.get(room_id) != self._devices(room_id)
            ):
                await self._share(room_id)
            room.members_synced = True  # Syncs bring every member, as none asks for lazy loading.
            sealed: Json = client.encrypt(room_id, "m.room.message", content)[1]
            return sealed

    async def _publish(self) -> None:
        olm = self._client.olm
        keys = olm.share_keys()
        olm.save_account()  # First, or a crash would leave published keys that we do not hold.
        answer = await self._client.call("POST", endpoint("keys", "upload"), json=keys)
        count = answer["one_time_key_counts"].get("signed_curve25519", 0)
        olm.handle_response(nio.KeysUploadResponse(0, count))

    async def _share(self, room_id: str) -> None:
        """Share a new key. nio's own way counts one as shared even when sending it failed."""
        client, olm = self._client, self._client.olm
        devices, users = self._devices(room_id), list(client.rooms[room_id].users)
        if missing := olm.get_missing_sessions(users):
            await client.keys_claim(missing)
        olm.create_outbound_group_session(room_id)
        session = olm.outbound_group_sessions[room_id]
        batches = olm.share_group_session_parallel(room_id, users, ignore_unverified_devices=True)
        for _, messages in list(batches):
            path = endpoint("sendToDevice", ENCRYPTED, uuid.uuid4().hex)
            await client.call("PUT", path, json=messages)
        session.shared = True
        self._shared_with[room_id] = devices

    def _devices(self, room_id: str) -> Devices:
        users, of = self._client.rooms[room_id].users, self._client.device_store.active_user_devices
        return frozenset((user, device.id) for user in users for device in of(user))
