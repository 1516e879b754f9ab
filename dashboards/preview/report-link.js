// node report-link.js URL WORDS PICTURE: opens a link into a running Ray's dashboard, and waits until it shows WORDS.
// With RAY_AUTH_TOKEN, it first signs in as a user would. It prints the page's text before and after, as JSON.
import { SEND, withPage } from "./browser.js";

const [link, words, picture] = process.argv.slice(2);
const token = process.env.RAY_AUTH_TOKEN;
const respond = ({ origin }) => (origin === new URL(link).origin ? SEND : undefined);

await withPage(link, { width: 1400, height: 900 }, respond, async (page) => {
  const seen = {};
  try {
    if (token) {
      const field = page.getByRole("dialog").locator("input");
      await field.waitFor();
      seen.before = await page.innerText("body");
      await field.fill(token);
      await field.press("Enter");
    }
    await page.getByText(words).first().waitFor();
    seen.after = await page.innerText("body");
  } finally {
    await page.screenshot({ path: picture });
  }
  console.log(JSON.stringify(seen));
});
