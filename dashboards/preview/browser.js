import { execFileSync } from "node:child_process";
import { chromium } from "playwright-core";

/** What `respond` returns to let a request go to its server. */
export const SEND = Symbol("send");

/** Opens `url` in headless Chromium. `respond(url)` answers every request, so the page itself needs no network. */
export async function withPage(url, viewport, respond, use) {
  const executablePath = process.env.CHROMIUM ?? execFileSync("sh", ["-c", "command -v chromium"]).toString().trim();
  const browser = await chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
  try {
    const page = await browser.newPage({ viewport, locale: "en-US", timezoneId: "UTC" });
    await page.route("**/*", async (route) => {
      const answer = await respond(new URL(route.request().url()));
      await (answer === SEND ? route.continue() : route.fulfill(answer ?? { status: 404 }));
    });
    await page.goto(url);
    await use(page);
  } finally {
    await browser.close();
  }
}
