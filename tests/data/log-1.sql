-- A log of format 1, with a row in every table. Later releases must open it, so it is never changed.
PRAGMA application_id = 1633759841;
PRAGMA user_version = 1;
BEGIN TRANSACTION;
CREATE TABLE api_keys (
    id       TEXT NOT NULL PRIMARY KEY,
    owner    TEXT NOT NULL,
    hash     TEXT NOT NULL UNIQUE,
    created  INTEGER NOT NULL,
    expires  INTEGER,
    revoked  INTEGER
);
INSERT INTO "api_keys" VALUES('000000000000','ann','51cd7b5e90eb759c6ec881a77dc2a9200b44c438e416b882bf9a87c33dfeeddc',1798261069508,NULL,NULL);
CREATE TABLE contexts (
    id            TEXT NOT NULL,
    owner         TEXT NOT NULL,
    agent         TEXT NOT NULL,
    conversation  TEXT NOT NULL,
    saved         BLOB,
    PRIMARY KEY (id, owner, agent)
) WITHOUT ROWID;
INSERT INTO "contexts" VALUES('talk','local','a','01a2b0b6-5640-71b7-a2d1-f6e0e2eeed16',CAST('{"context":"their context"}' AS BLOB));
CREATE TABLE counts (
    owner  TEXT NOT NULL,
    agent  TEXT NOT NULL,
    slot   INTEGER NOT NULL,
    tasks  INTEGER NOT NULL,
    PRIMARY KEY (owner, agent, slot)
) WITHOUT ROWID;
INSERT INTO "counts" VALUES('ann','a',0,1);
INSERT INTO "counts" VALUES('local','a',0,4);
CREATE TABLE events (
    task_id         TEXT NOT NULL,
    last_event      INTEGER NOT NULL,
    at              INTEGER NOT NULL,
    artifacts_only  INTEGER NOT NULL,
    body            BLOB NOT NULL,
    PRIMARY KEY (task_id, last_event)
);
INSERT INTO "events" VALUES('01a2b0b6-5640-71b7-a2d1-f6e0e2eeed16',2,1798261069379,0,CAST('[{"type":"send","message":{"type":"message","parts":[{"type":"text","text":"everything"}],"role":"user","id":"01a2b0b6-5640-7224-ae5e-c4fc389a8545","task_id":"01a2b0b6-5640-71b7-a2d1-f6e0e2eeed16","context_id":"talk"}},{"type":"status","status":{"state":"submitted","timestamp":"2026-12-26T04:57:49.376000Z"}}]' AS BLOB));
INSERT INTO "events" VALUES('01a2b0b6-5640-71b7-a2d1-f6e0e2eeed16',3,1798261069383,0,CAST('[{"type":"status","status":{"state":"working","timestamp":"2026-12-26T04:57:49.383000Z"}}]' AS BLOB));
INSERT INTO "events" VALUES('01a2b0b6-5640-71b7-a2d1-f6e0e2eeed16',9,1798261069384,0,CAST('[{"type":"status","status":{"state":"working","message":{"type":"message","parts":[{"type":"text","text":"On it"}],"id":"01a2b0b6-5648-705c-a308-c0c27e752b1b","task_id":"01a2b0b6-5640-71b7-a2d1-f6e0e2eeed16","context_id":"talk"},"timestamp":"2026-12-26T04:57:49.384000Z"}},{"type":"artifact","artifact":{"id":"01a2b0b6-5648-7125-a55f-f6297d8d26f8","parts":[{"type":"text","text":"Grüße, "}]}},{"type":"artifact","artifact":{"id":"01a2b0b6-5648-7125-a55f-f6297d8d26f8","parts":[{"type":"text","text":"world"}]},"append":true},{"type":"artifact","artifact":{"id":"01a2b0b6-5648-71e6-9487-470f9a677bf9","parts":[{"type":"data","data":{"n":12345678901234567890}}]},"last_chunk":true},{"type":"artifact","artifact":{"id":"01a2b0b6-5648-7216-bb9b-9cffd5ee50b5","parts":[{"type":"file","content":"AP8=","media_type":"application/octet-stream","filename":"two.bin"}],"name":"two.bin"},"last_chunk":true},{"type":"artifact","artifact":{"id":"01a2b0b6-5648-725f-b4e1-74784b81b207","parts":[{"type":"file","url":"https://example.com/a.pdf"}]},"last_chunk":true}]' AS BLOB));
INSERT INTO "events" VALUES('01a2b0b6-5640-71b7-a2d1-f6e0e2eeed16',11,1798261069385,0,CAST('[{"type":"artifact","artifact":{"id":"01a2b0b6-5648-7125-a55f-f6297d8d26f8","parts":[{"type":"text","text":""}]},"append":true,"last_chunk":true},{"type":"status","status":{"state":"completed","timestamp":"2026-12-26T04:57:49.384000Z"}}]' AS BLOB));
INSERT INTO "events" VALUES('01a2b0b6-5652-72fe-b4be-df493237fc0f',2,1798261069394,0,CAST('[{"type":"send","message":{"type":"message","parts":[{"type":"text","text":"message"}],"role":"user","id":"01a2b0b6-5652-7364-a1af-83398dec8b40","task_id":"01a2b0b6-5652-72fe-b4be-df493237fc0f","context_id":"talk"}},{"type":"status","status":{"state":"submitted","timestamp":"2026-12-26T04:57:49.394000Z"}}]' AS BLOB));
INSERT INTO "events" VALUES('01a2b0b6-5652-72fe-b4be-df493237fc0f',5,1798261069395,0,CAST('[{"type":"status","status":{"state":"working","timestamp":"2026-12-26T04:57:49.394000Z"}},{"type":"artifact","artifact":{"id":"01a2b0b6-5652-7f0a-929b-3d29ad0b4fa2","parts":[{"type":"text","text":"Hello"}]},"last_chunk":true},{"type":"message","parts":[{"type":"text","text":"Hello"}],"id":"01a2b0b6-5652-7f0a-929b-3d29ad0b4fa2","task_id":"01a2b0b6-5652-72fe-b4be-df493237fc0f","context_id":"talk"}]' AS BLOB));
INSERT INTO "events" VALUES('01a2b0b6-5652-72fe-b4be-df493237fc0f',6,1798261069395,0,CAST('[{"type":"status","status":{"state":"completed","timestamp":"2026-12-26T04:57:49.395000Z"}}]' AS BLOB));
INSERT INTO "events" VALUES('01a2b0b6-5654-780f-b361-db1d67f30498',2,1798261069397,0,CAST('[{"type":"send","message":{"type":"message","parts":[{"type":"text","text":"ask"}],"role":"user","id":"01a2b0b6-5654-7859-a88e-a32db0cf46a2","task_id":"01a2b0b6-5654-780f-b361-db1d67f30498","context_id":"01a2b0b6-5654-7838-9230-36d01fc1df5a"}},{"type":"status","status":{"state":"submitted","timestamp":"2026-12-26T04:57:49.396000Z"}}]' AS BLOB));
INSERT INTO "events" VALUES('01a2b0b6-5654-780f-b361-db1d67f30498',3,1798261069400,0,CAST('[{"type":"status","status":{"state":"working","timestamp":"2026-12-26T04:57:49.397000Z"}}]' AS BLOB));
INSERT INTO "events" VALUES('01a2b0b6-5654-780f-b361-db1d67f30498',4,1798261069402,0,CAST('[{"type":"status","status":{"state":"input-required","message":{"type":"message","parts":[{"type":"text","text":"Which one?"}],"id":"01a2b0b6-5655-7dcc-8a4d-154ff35f6349","task_id":"01a2b0b6-5654-780f-b361-db1d67f30498","context_id":"01a2b0b6-5654-7838-9230-36d01fc1df5a"},"timestamp":"2026-12-26T04:57:49.397000Z"}}]' AS BLOB));
INSERT INTO "events" VALUES('01a2b0b6-565b-72f6-89a9-3373609fd04d',2,1798261069404,0,CAST('[{"type":"send","message":{"type":"message","parts":[{"type":"text","text":"hold"}],"role":"user","id":"01a2b0b6-565b-7346-8491-1771f23d68c3","task_id":"01a2b0b6-565b-72f6-89a9-3373609fd04d","context_id":"01a2b0b6-565b-7325-8d05-9091aa0e22a9"},"wait":false},{"type":"status","status":{"state":"submitted","timestamp":"2026-12-26T04:57:49.403000Z"}}]' AS BLOB));
INSERT INTO "events" VALUES('01a2b0b6-565b-72f6-89a9-3373609fd04d',4,1798261069406,0,CAST('[{"type":"status","status":{"state":"working","timestamp":"2026-12-26T04:57:49.405000Z"}},{"type":"artifact","artifact":{"id":"01a2b0b6-565e-704e-bc4c-8d8a211eab56","parts":[{"type":"text","text":"first "}]}}]' AS BLOB));
INSERT INTO "events" VALUES('01a2b0b6-56c3-74be-8014-d2751d2bfc0d',2,1798261069507,0,CAST('[{"type":"send","message":{"type":"message","parts":[{"type":"text","text":"fail"}],"role":"user","id":"01a2b0b6-56c3-754a-b097-ffb52a77f252","task_id":"01a2b0b6-56c3-74be-8014-d2751d2bfc0d","context_id":"01a2b0b6-56c3-7508-811c-2dc8df309394"}},{"type":"status","status":{"state":"submitted","timestamp":"2026-12-26T04:57:49.507000Z"}}]' AS BLOB));
INSERT INTO "events" VALUES('01a2b0b6-56c3-74be-8014-d2751d2bfc0d',3,1798261069508,0,CAST('[{"type":"status","status":{"state":"working","timestamp":"2026-12-26T04:57:49.507000Z"}}]' AS BLOB));
INSERT INTO "events" VALUES('01a2b0b6-56c3-74be-8014-d2751d2bfc0d',4,1798261069508,0,CAST('[{"type":"status","status":{"state":"failed","message":{"type":"message","parts":[{"type":"text","text":"quota spent"}],"id":"01a2b0b6-56c4-7136-b5a7-d57591094ecc","task_id":"01a2b0b6-56c3-74be-8014-d2751d2bfc0d","context_id":"01a2b0b6-56c3-7508-811c-2dc8df309394"},"timestamp":"2026-12-26T04:57:49.508000Z"}}]' AS BLOB));
CREATE TABLE leases (
    holder   TEXT NOT NULL PRIMARY KEY,
    expires  INTEGER NOT NULL
) WITHOUT ROWID;
INSERT INTO "leases" VALUES('01a2b0b6-563a-73a0-a53c-9000c4d5ff2a',1700000000000);
CREATE TABLE personas (
    id     TEXT NOT NULL PRIMARY KEY,
    owner  TEXT NOT NULL,
    body   BLOB NOT NULL
);
INSERT INTO "personas" VALUES('dd57d5a7-1fa0-4bdf-a0e7-c7cdcdce746b','ann',CAST('{"name":"Innkeeper","description":"Keeps the inn.","instructions":"You keep the inn.","model":"local","skills":[{"id":"rooms","name":"Rooms","description":"Lets rooms."}],"tools":["a"]}' AS BLOB));
CREATE TABLE tasks (
    id          TEXT NOT NULL PRIMARY KEY,
    owner       TEXT NOT NULL,
    agent       TEXT NOT NULL,
    context_id  TEXT NOT NULL,
    name        TEXT,
    definition  TEXT NOT NULL,
    state       TEXT NOT NULL,
    updated     INTEGER NOT NULL,
    started     INTEGER NOT NULL,
    turn        INTEGER NOT NULL,
    holder      TEXT,
    epoch       INTEGER NOT NULL,
    cancel      INTEGER NOT NULL DEFAULT 0,
    answer      BLOB,
    saved       BLOB,
    chat        TEXT
);
INSERT INTO "tasks" VALUES('01a2b0b6-5640-71b7-a2d1-f6e0e2eeed16','local','a','talk','whole','one','completed',1798261069384,1798261069376,1,NULL,1,0,NULL,CAST('{"task":"theirs"}' AS BLOB),'digest');
INSERT INTO "tasks" VALUES('01a2b0b6-5652-72fe-b4be-df493237fc0f','local','a','talk',NULL,'one','completed',1798261069395,1798261069394,1,NULL,1,0,NULL,NULL,NULL);
INSERT INTO "tasks" VALUES('01a2b0b6-5654-780f-b361-db1d67f30498','local','a','01a2b0b6-5654-7838-9230-36d01fc1df5a','asked','one','input-required',1798261069397,1798261069396,1,NULL,1,0,NULL,NULL,NULL);
INSERT INTO "tasks" VALUES('01a2b0b6-565b-72f6-89a9-3373609fd04d','local','a','01a2b0b6-565b-7325-8d05-9091aa0e22a9','running','one','working',1798261069405,1798261069403,1,'01a2b0b6-563a-73a0-a53c-9000c4d5ff2a',1,0,NULL,NULL,NULL);
INSERT INTO "tasks" VALUES('01a2b0b6-56c3-74be-8014-d2751d2bfc0d','ann','a','01a2b0b6-56c3-7508-811c-2dc8df309394','failed','one','failed',1798261069508,1798261069507,1,NULL,1,0,NULL,NULL,NULL);
CREATE TABLE webhooks (
    task_id    TEXT NOT NULL,
    id         TEXT NOT NULL,
    owner      TEXT NOT NULL,
    body       BLOB NOT NULL,
    opening    INTEGER NOT NULL,
    delivered  INTEGER NOT NULL,
    failures   INTEGER NOT NULL,
    due        INTEGER,
    PRIMARY KEY (task_id, id)
);
INSERT INTO "webhooks" VALUES('01a2b0b6-5640-71b7-a2d1-f6e0e2eeed16','hook','local',CAST('{"url":"https://example.com/hook","id":"hook","token":"mark","scheme":"Bearer","credentials":"not-a-secret","task_id":"whole"}' AS BLOB),11,10,0,1798261069390);
CREATE INDEX tasks_by_owner ON tasks (owner, updated);
CREATE INDEX tasks_by_agent ON tasks (owner, agent, updated);
CREATE INDEX tasks_by_context ON tasks (context_id);
CREATE INDEX tasks_by_holder ON tasks (holder) WHERE holder IS NOT NULL;
CREATE UNIQUE INDEX tasks_by_name ON tasks (owner, agent, name) WHERE name IS NOT NULL;
CREATE INDEX tasks_by_chat ON tasks (chat) WHERE chat IS NOT NULL;
CREATE INDEX webhooks_by_due ON webhooks (due) WHERE due IS NOT NULL;
CREATE INDEX personas_by_owner ON personas (owner, id);
COMMIT;
