//! The events of handoffs, and the patrol.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;

use crate::handoffs::{create, show};
use crate::support::*;

/// Answers the next request with `status`, and returns its head and its body.
fn receive(listener: &TcpListener, status: u16) -> (String, Value) {
    wait_readable(listener);
    let (mut caller, mut head) = (BufReader::new(listener.accept().unwrap().0), String::new());
    while !head.ends_with("\r\n\r\n") {
        assert!(caller.read_line(&mut head).unwrap() > 0);
    }
    let head = head.to_lowercase();
    let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")).unwrap();
    let mut body = vec![0; length.parse().unwrap()];
    caller.read_exact(&mut body).unwrap();
    write!(
        caller.get_mut(),
        "HTTP/1.1 {status} X\r\ncontent-length: 0\r\nconnection: close\r\n\r\n"
    )
    .unwrap();
    (head, serde_json::from_slice(&body).unwrap())
}

#[test]
fn events_go_in_order_with_retries_dead_letters_and_replay() {
    let (world, listener) = (World::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let id = &*create(&world, "ops", &[]);
    world.json(&["handoff", "ack", id]);
    assert_has(world.run(&["handoff", "outbox"]).exits(0).stdout, "no `notify` is set");

    let url = format!("http://{}/hook", listener.local_addr().unwrap());
    world.config(&format!("[handoffs]\nattempts = 3\nretry_after = '10ms'\nnotify.LEAD = {{ url = '{url}', token = 'abc' }}"));
    world.json(&["handoff", "close", id, "--outcome", "done"]);
    let tries = [500, 302, 503].map(|status| receive(&listener, status));
    assert!(tries.iter().all(|(_, event)| event["event_type"] == "handoff_acknowledged"
        && event["event_id"] == tries[0].1["event_id"]));
    assert_has(&tries[0].0, "authorization: bearer abc");
    let waiting = world.json(&["handoff", "outbox", "--wait"]);
    assert_eq!([0, 1].map(|at| waiting[at]["delivery_state"].clone()), ["pending", "dead_letter"]);
    assert_has(&waiting[1]["last_error"], "503");
    assert_eq!(world.json(&["handoff", "patrol"])[0]["problem"], "dead_letter");

    assert_eq!(world.json(&["handoff", "outbox", "--replay"])["events"], 1);
    assert_eq!([200, 204].map(|status| receive(&listener, status).1["revision"].take()), [1, 2]);
    let left = world.json(&["handoff", "outbox", "--wait"]);
    assert_eq!((left.as_array().unwrap().len(), &left[0]["target_agent"]), (1, &json!("ops")));
    world.json(&["handoff", "outbox", "--discard", left[0]["event_id"].as_str().unwrap()]);
    assert_eq!(world.json(&["handoff", "outbox"]), json!([]));
    world.run(&["handoff", "outbox", "--replay", "EVT-1"]).exits(4);
}

#[test]
fn the_patrol_reminds_once() {
    let world = World::new();
    let [open, started, late] =
        [&[][..], &[], &["--due", "2020-01-01"]].map(|more| create(&world, "ops", more));
    world.json(&["handoff", "start", &started]);
    let patrol = |args: &[&str]| {
        let findings = world.json(&[&["handoff", "patrol"], args].concat());
        Value::from_iter(
            findings
                .as_array()
                .unwrap()
                .iter()
                .map(|own| json!([own["id"], own["problem"], own["reminded"]])),
        )
    };
    assert_eq!(patrol(&[]), json!([[late, "overdue", true]]));
    for is_first in [true, false] {
        let found = patrol(&["--ack-within", "1ms", "--stuck-after", "1ms"]);
        assert_eq!(
            found,
            json!([
                [open, "unacknowledged", is_first],
                [started, "stuck", is_first],
                [late, "overdue", false]
            ])
        );
    }
    let handoff = show(&world, &open);
    assert_eq!(
        (&handoff["revision"], &handoff["history"][1]["target_agent"], &handoff["history"][2]),
        (&json!(0), &json!("ops"), &Value::Null)
    );
}
