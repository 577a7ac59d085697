// What the server sends to the page, for the type checker.

interface Card {
  id: string;
  title: string;
  status: string;
  phase: string;
  column: string;
  agent: string | null;
  type: string | null;
  group: string | null;
  file: string;
  why: string | null;
  updated_at: string | null;
  excerpt?: string;
}

type Step = { open: string } | { link: string } | { list: number } | { text: string } | { close: null };

interface Prose {
  text: string;
  is_cut: boolean;
  steps: Step[] | null;
}

interface Choices {
  verbs: string[];
  wants: "start" | "answer" | "review" | "merge" | null;
  question: Prose | null;
  version: string;
}

interface Frame {
  remote: string;
  branch: string;
  today: string;
  needs: number;
  warnings: string[];
  groups: string[];
  paused: boolean;
  paused_groups: string[];
}

interface Suggestions {
  types: string[];
  agents: string[];
  groups: string[];
  repos: string[];
  checks: string[];
}

/** The address bar's `#/name/rest?query`. */
interface Route {
  name: string;
  /** All that is before the query. */
  path: string;
  rest: string;
  query: URLSearchParams;
}

type Child = Node | string | number | null | undefined | false | Child[];

/** A view loads its data, and returns a function that draws it once the frame is known. */
type View = (route: Route) => Promise<(frame: Frame) => { title: string; tools?: Child; body: Child }>;

interface Column {
  count: number;

  cards: Card[];
}

/** How many tasks are in each of the board's columns. */
type Counts = Record<string, number>;

/** A task, and what a person can do to it. */
interface Handle {
  card: Card;
  choices: Choices;
}

/** A task, with all that a decision about it rests on. */
interface Matter extends Handle {
  input: Prose;
  asks: [string, Prose][];
  row: [string, Prose][];
  inputs: QueueFile[];
  result: Prose | null;
  is_partial: boolean;
  outputs_stamp: string | null;
  verdicts: {
    check: string | null;
    has_passed: boolean;
    has_reviewer: boolean;
    rounds: Round[];
    current: string | null;
  };
  work: Work | null;
  upstream?: Handle[];
}

interface Round {
  round: number;
  task: string;
  approve?: boolean;
  by?: string;
  notes?: string;
}

interface Stat {
  files: number;
  added: number;
  removed: number;
}

interface Work {
  repo: string;
  merge: string | null;
  branch: string | null;
  commit: string | null;
  stat: Stat | null;
  merges: Card[];
}

interface ChangedFile {
  path: string;
  remarks: string[];
  added: number;
  removed: number;
  hunks: string;
  is_cut: boolean;
}

interface Diff {
  commit: string | null;
  files: ChangedFile[];
  was_refused: boolean;
  moved_branch: string | null;
  into: string | null;
}

interface Output {
  path: string;
  written: boolean;
  replaced: boolean;
}

/** A task's fields, each as its JSON is written. */
interface TaskSource {
  file: string;
  version: string;
  status: string;
  input_key: string | null;
  depends_on: string[];
  outputs: string[];
  fields: Record<string, string>;
}

interface Agent {
  id: string;
  name?: string;
  role?: string | null;
  model?: string | null;
  capabilities: string[];
  presence: string;
  duty: string | null;
  last_seen: string | null;
  pause_reason?: string;
  stop_reason?: string;
  tasks: string[];
  cards: Card[];
}

interface Exchange {
  card: Card;
  handle: Handle | null;
  message: string;
  answered: [string, string][];
  steps: Card[];
  needs: Matter[];
  report: Prose | null;
  is_partial: boolean;
}

interface QueueFile {
  path: string;
  exists: boolean;
}

interface Attempt {
  agent?: string;
  outcome: string;
  error?: string;
  ended_at?: string;
  run_seconds?: number;
  code?: { branch: string };
  gate?: { verdict?: string; by?: string; note?: string };
}

interface TaskPage extends Matter {
  rejected: Prose | null;
  note: string | null;
  answered: [string, string][];
  run: string | null;
  estimated_usd: number;
  attempts: Attempt[];
  has_transcript: boolean;
  priority: string | null;
  created_at: string | null;
  tokens: number;
  usd: number;
  unpriced_tokens: number;
  parent: Card[];
  before: Card[];
  downstream: Card[];
  subtasks: Card[];
}

interface TranscriptEntry {
  kind: string;
  tool?: string;
  text: string;
}

interface Commit {
  commit: string;
  time: string;
  action: string;
  by: string | null;
  note: string | null;
}

interface Hit {
  kind: string;
  task: string | null;
  time: string;
  snippet: string;
}

interface Cap {
  tokens?: number;
  usd?: number;
}

interface Budget {
  agent: string | null;
  limit: Cap;
  default: boolean;
  spent: Cap;
  held: Cap;
  assumed: Cap;
}

interface UsageRow {
  day: string;
  agent: string;
  model: string | null;
  attempts: number;
  input_tokens: number;
  output_tokens: number;
  estimated_tokens: number;
  usd: number;
  estimated_usd: number;
  unpriced_tokens: number;
}

interface Spending {
  rows: UsageRow[] | null;
  usage_flaw: string | null;
  budgets: Budget[] | null;
  budgets_flaw: string | null;
  task: Cap;
  waiting: number;
  reasons: { why: string; count: number; first: Card }[];
}

interface BatchOutcome {
  group: string;
  previews: { heading: string; prompt: string }[];
  notes: string[];
  warnings: string[];
}

interface Parameter {
  description: string;
  required?: boolean;
  default?: unknown;
}

interface Flow {
  description: string;
  parameters: Record<string, Parameter>;
  steps: { id: string }[];
}

interface FlowFile {
  name: string;
  file: string;
  flow: Flow | null;
  error: string | null;
}

interface Run {
  id: string;
  flow: string;
  state: string;
  progress: { completed: number; total: number };
  skipped: number;
  parameters: Record<string, unknown> | null;
  created_at: string | null;
  error: unknown;
}

interface Cost {
  usd: number;
  estimated_usd: number;
  tokens: number;
}

interface ReportItem extends Cost {
  id: string;
  title: string;
  section: string;
  why: string | null;
  answer: string | null;
  merged_into: string | null;
  stat: Stat | null;
  passed_check: string | null;
  review: { approve: boolean; by: string | null; notes: string | null } | null;
  hook: string | null;
}

interface QueueReport extends Cost {
  since: string | null;
  tasks: ReportItem[];
}
