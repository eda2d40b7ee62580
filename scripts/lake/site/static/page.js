// A static page would say "all is well" for ever, so it says when it has grown old.
const DAY = 24 * 60 * 60 * 1000;
const days = Math.floor((Date.now() - Date.parse(document.getElementById("built").dateTime)) / DAY);
if (days >= 2) {
  const notice = document.getElementById("old");
  notice.textContent = `This page was built ${days} days ago, and knows of nothing since.`;
  notice.hidden = false;
}
