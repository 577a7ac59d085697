//! The manual's pages, read as Markdown.

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

use crate::support::{game, project};

#[derive(Default)]
pub(super) struct Page {
    /// Relative to the project's root.
    pub(super) path: String,
    pub(super) anchors: Vec<String>,
    pub(super) blocks: Vec<Block>,
    pub(super) links: Vec<String>,
    /// Inline code, in a sentence or a table.
    pub(super) spans: Vec<String>,
}

pub(super) struct Block {
    /// `PAGE#ANCHOR` of the heading above the block. The second block in the same language under a
    /// heading has ` 2` appended.
    pub(super) place: String,
    pub(super) language: String,
    pub(super) text: String,
}

/// The README and `docs/`, except files that a game played on this repository would write there.
pub(super) fn manual() -> Vec<Page> {
    let games = format!("{}{}", game("trade"), game("city"));
    let mut paths = matching("docs/*.md");
    paths.retain(|path| !games.contains(&format!("\"{path}\"")));
    paths.insert(0, "README.md".to_owned());
    paths.iter().map(|path| Page::read(path)).collect()
}

/// The project's files that match a glob, as paths from its root.
pub(super) fn matching(pattern: &str) -> Vec<String> {
    let root = project("");
    let within = glob::Pattern::escape(root.to_str().unwrap());
    let found = glob::glob(&format!("{}/{pattern}", within.trim_end_matches('/'))).unwrap();
    found
        .map(|path| path.unwrap().strip_prefix(&root).unwrap().to_owned())
        .map(|path| path.display().to_string())
        .collect()
}

/// The text of the block at a [`Block::place`].
#[track_caller]
pub(crate) fn block(place: &str, language: &str) -> String {
    let blocks = Page::read(place.split('#').next().unwrap()).blocks;
    let is_it = |block: &Block| block.place == place && block.language == language;
    let Some(found) = blocks.into_iter().find(is_it) else {
        panic!("no {language} block at {place}");
    };
    found.text
}

#[track_caller]
pub(crate) fn sh(place: &str) -> String {
    block(place, "sh")
}

impl Page {
    pub(super) fn read(path: &str) -> Self {
        Self::parse(path, &std::fs::read_to_string(project(path)).unwrap())
    }

    fn parse(path: &str, markdown: &str) -> Self {
        let mut page = Self {
            path: path.to_owned(),
            ..Self::default()
        };
        let (mut text, mut language) = (String::new(), String::new());
        for event in Parser::new_ext(markdown, Options::ENABLE_TABLES) {
            match event {
                Event::Start(Tag::Heading { .. }) => text.clear(),
                Event::Start(Tag::CodeBlock(kind)) => {
                    text.clear();
                    language = language_of(&kind);
                }
                Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                    page.links.push(dest_url.into_string());
                }
                Event::Text(part) => text.push_str(&part),
                Event::Code(span) => {
                    text.push_str(&span);
                    page.spans.push(span.into_string());
                }
                Event::End(TagEnd::Heading(_)) => page.add_heading(&text),
                Event::End(TagEnd::CodeBlock) => page.add_block(&language, &text),
                _ => {}
            }
        }
        page
    }

    /// Names the anchor as GitHub does.
    fn add_heading(&mut self, title: &str) {
        let mut slug = title.to_lowercase().replace(' ', "-");
        slug.retain(|c| c.is_alphanumeric() || "-_".contains(c));
        let mut names = std::iter::once(slug.clone()).chain((1..).map(|n| format!("{slug}-{n}")));
        let free = names.find(|name| !self.anchors.contains(name));
        self.anchors.extend(free);
    }

    fn add_block(&mut self, language: &str, text: &str) {
        let anchor = self.anchors.last().map_or("", String::as_str);
        let first = format!("{}#{anchor}", self.path);
        let mut places =
            std::iter::once(first.clone()).chain((2..).map(|n| format!("{first} {n}")));
        let is_free = |place: &String| {
            let mut blocks = self.blocks.iter();
            !blocks.any(|block| block.place == *place && block.language == language)
        };
        self.blocks.push(Block {
            place: places.find(is_free).unwrap(),
            language: language.to_owned(),
            text: text.to_owned(),
        });
    }
}

/// Other names for shell code count as `sh`, so that a block can't avoid the ledger by its label.
fn language_of(kind: &CodeBlockKind) -> String {
    match kind {
        CodeBlockKind::Indented => "",
        CodeBlockKind::Fenced(label) => match &**label {
            "bash" | "zsh" | "fish" | "shell" | "console" => "sh",
            other => other,
        },
    }
    .to_owned()
}

#[test]
fn a_block_is_placed_by_its_heading_and_its_turn() {
    let markdown = "# A `b.json`, c\n```sh\n# no heading\n```\n```json\n1\n```\n\
                    - item\n  ```bash\n  two\n  ```\n## A b.json c\n```sh\nthree\n```";
    let blocks = Page::parse("p.md", markdown).blocks;
    let shown = |it: &Block| format!("{} {}: {}", it.place, it.language, it.text.trim());
    assert_eq!(
        Vec::from_iter(blocks.iter().map(shown)),
        [
            "p.md#a-bjson-c sh: # no heading",
            "p.md#a-bjson-c json: 1",
            "p.md#a-bjson-c 2 sh: two",
            "p.md#a-bjson-c-1 sh: three",
        ]
    );
}
