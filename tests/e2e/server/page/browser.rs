//! What a person does in a browser, whichever it is.

use crate::support::*;

pub trait Browser {
    fn go(&mut self, url: &str);
    /// The value of an expression.
    fn evaluate(&mut self, script: &str) -> Value;
    /// With the mouse, at `[x, y]`.
    fn click_at(&mut self, place: &Value);
    /// Into what has the focus.
    fn write(&mut self, text: &str);

    /// Of all that fit the selector.
    fn text(&mut self, selector: &str) -> String {
        let all = format!("[...document.querySelectorAll({})]", json!(selector));
        let shown = "filter((node) => node.checkVisibility())";
        let text = self.evaluate(&format!(
            "{all}.{shown}.map((node) => node.value || node.innerText).join('\\n')"
        ));
        text.as_str().unwrap_or_default().into()
    }

    #[track_caller]
    fn sees(&mut self, selector: &str, text: &str) {
        println!("looking for {text:?} in {selector}");
        eventually(|| self.text(selector).contains(text));
    }

    /// Waits until the button, link or fold whose text starts like this takes a click, and gives its middle.
    #[track_caller]
    fn place_of(&mut self, text: &str) -> Value {
        println!("looking for the control {text:?}");
        let find = format!(
            "(() => {{
                const all = [...(document.querySelector('dialog[open]') ?? document).querySelectorAll('button, a, summary')];
                const node = all.find((one) => one.checkVisibility() && one.innerText.startsWith({}));
                node?.scrollIntoView({{block: 'nearest'}});
                const box = node?.getClientRects()[0];
                const place = box && [box.x + box.width / 2, box.y + box.height / 2].map(Math.round);
                return node && !node.ariaDisabled && !node.ariaBusy && place;
            }})()",
            json!(text)
        );
        let (mut place, mut seen) = (Value::Null, 0);
        // The page notices a move only some time later, so one look is not enough.
        eventually(|| {
            let now = self.evaluate(&find);
            seen = if now.is_array() && now == place { seen + 1 } else { 0 };
            place = now;
            seen == 4
        });
        place
    }

    #[track_caller]
    fn click(&mut self, text: &str) {
        let place = self.place_of(text);
        self.click_at(&place);
    }

    /// Gives the field with this label the focus.
    #[track_caller]
    fn focus(&mut self, label: &str) {
        println!("looking for the field {label:?}");
        let focus = format!(
            "[...document.querySelectorAll('input, textarea, select')]
                .filter((one) => one.checkVisibility() && (one.ariaLabel ?? one.labels[0]?.innerText)?.startsWith({}))
                .slice(0, 1).map((one) => one.focus()).length",
            json!(label)
        );
        eventually(|| self.evaluate(&focus) == 1);
    }

    #[track_caller]
    fn fill(&mut self, label: &str, text: &str) {
        self.focus(label);
        self.write(text);
    }

    /// The option whose text starts like this.
    #[track_caller]
    fn choose(&mut self, label: &str, option: &str) {
        self.focus(label);
        let choose = format!(
            "[...document.activeElement.options].filter((one) => one.text.startsWith({})).slice(0, 1).map((one) => {{
                one.selected = true;
                one.parentNode.dispatchEvent(new Event('input', {{bubbles: true}}));
            }}).length",
            json!(option)
        );
        eventually(|| self.evaluate(&choose) == 1);
    }

    /// From the view New. `kind` is `a conversation` or `a checked task`.
    fn start(&mut self, kind: &str, agent: &str, text: &str) {
        self.click("New");
        self.choose("As", kind);
        self.choose("Agent", agent);
        self.fill("What do you want done?", text);
        self.click("Start");
    }

    fn reply(&mut self, text: &str) {
        self.fill("Reply", text);
        self.click("Send");
        eventually(|| self.text(".composer textarea").is_empty());
    }
}
