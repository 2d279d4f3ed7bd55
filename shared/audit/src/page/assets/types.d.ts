// What the server sends. The Rust types are in ../routes.rs, ../nodes.rs and ../../audit.

export interface View {
  clusters: string[];
  version: string;
  live: boolean;
  caughtUp: boolean;
  trouble: string | null;
  silentSince: number | null;
  present: number;
  overview: Overview;
  fleet: Fleet;
  points: Point[];
  marks: [time: number, evicted: number, forecast: number][];
  load: [time: number, requested: number | null, expected: number | null][];
  timeline: Entry[];
  hasEarlierEntries: boolean;
  found: { hits: [subject: string, note: string][]; more: number; nodes: string[] };
  blockers: { reason: string; detail: string; node: string; nodes: number; monthlyCost: string }[];
  autoscalers: { workload: string; text: string; failing: boolean }[];
  would: { remove: number; buy: number; saving: { monthlyCost: string } } | null;
}

export type Point = [time: number, millionths: number, nodes: number];

export interface Overview {
  cluster: string;
  now: number;
  dryRun: boolean;
  warnings: string[];
  nodes: number;
  pods: number;
  hourlyCost: string;
  monthlyCost: string;
  maxHourlyCost: string | null;
  pools: Pool[];
  waiting: { reason: string; pods: number; longest: string; waited: string; detail: string }[];
  tenants: Tenant[];
  demands: Demand[];
  services: { name: string; alive: boolean | null; lastWrote: string | null }[];
}

export interface Pool {
  name: string;
  managed: boolean;
  nodes: number;
  arriving: number;
  leaving: number;
  maxNodes: number | null;
  hourlyCost: string;
}

export interface Tenant {
  name: string;
  hourlyCost: string;
  hourlyBudget: string | null;
  monthCost: string;
  monthlyBudget: string | null;
  standing: string | null;
}

export interface Demand {
  name: string;
  count: number;
  requests: string;
  standing: string;
}

export interface Fleet {
  workloads: string[];
  cpu: number;
  memory: number;
  nodes: Bar[];
}

export interface Bar {
  name: string;
  subject: string | null;
  pool: string | null;
  size: string;
  price: string | null;
  standing: string;
  pods: number;
  cpu: number;
  memory: number;
  fill: [colour: number, thousandths: number][];
}

export interface Entry {
  now: number;
  service: string;
  text: string;
  warning: boolean;
  subject: string;
}

export interface Explanation {
  outcome: string;
  advice: string | null;
  steps: (Omit<Entry, "subject"> & { options?: { text: string; hourlyCost: string; chosen: boolean }[] })[];
  notes: string[];
  pods?: string[];
}
