-- A run, and whoever gives it an order, hold their conversation and its space as one value.
UPDATE runs SET body = json_set(json_remove(body, '$.space'), '$.conversation', json_object(
    'space', space, 'key', json_extract(body, '$.conversation')
));
UPDATE run_orders SET body = json_set(
    json_remove(body, '$.actor.space'), '$.actor.conversation', json_object(
        'space', json_extract(body, '$.actor.space.key'),
        'key', json_extract(body, '$.actor.conversation')
    )
);
UPDATE run_agents SET brief = json_set(brief, '$.chat', json_object(
    'space', (SELECT space FROM sessions WHERE id = session_id),
    'key', json_extract(brief, '$.chat')
));
