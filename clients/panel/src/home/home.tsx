/** The first page: what needs a person, then all work, then what it has used. */

import { Needs } from "./needs.js";
import { Search } from "./search.js";
import { UsageChart } from "./usage.js";

export function Home() {
  return (
    <div class="page column home" tabIndex={-1}>
      <Needs />
      <Search />
      <UsageChart />
    </div>
  );
}
